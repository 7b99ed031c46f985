"""Running a converted backbone. Only converting one needs torch and transformers."""

import hashlib
import json
import logging
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from reelkeep.core.arrays import EncodeClip, Floats, Pixels
from reelkeep.core.extras import import_extra
from reelkeep.core.machine import usable_cores, within_quota
from reelkeep.core.parallel import lasting_pool, one_at_a_time
from reelkeep.core.spec import FeatureSpec
from reelkeep.core.store import ChecksummedStore

log = logging.getLogger(__name__)


# Raise this whenever conversion starts to give other features.
RECIPE = 1
GRAPH_GLOB = "*.graph"
VIDEO_FIELDS = {"frames", "pooling", "block", "patches"}  # These shape a video encoder's graph.


def graph_name(spec: FeatureSpec) -> str:
    parts = [RECIPE, spec.weights, spec.preprocessing.model_dump(), spec.speed]
    parts += [] if spec.per_frame else [spec.model_dump(include=VIDEO_FIELDS)]
    key = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    return GRAPH_GLOB.replace("*", f"{spec.speed}-{key[:32]}")


def import_onnxruntime(purpose: str) -> ModuleType:
    """`purpose` starts the message if the extra is missing."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, on import.
    runtime = import_extra("onnxruntime", "onnx", purpose)
    runtime.disable_telemetry_events()  # The host program may have imported it first.
    return runtime


class OnnxEncoder:
    """Turns a uint8 clip (frames, size, size, 3) into one stream (frames, width).

    A frame is one single-threaded run, so its features depend on nothing but its pixels.
    However many threads call `encode`, at most `threads` frames run at a time.
    """

    def __init__(self, graph: bytes, spec: FeatureSpec, threads: int) -> None:
        self._session = cpu_session(graph, _purpose(spec), 1)
        self._workers = lasting_pool(threads)
        self._size, self._width = spec.preprocessing.size, spec.width

    def encode(self, frames: Pixels) -> list[Floats]:
        if frames.dtype != np.uint8 or frames.shape[1:] != (self._size, self._size, 3):
            raise ValueError(
                f"Frames are {frames.dtype} of shape {frames.shape}, "
                f"not uint8 of shape (frames, {self._size}, {self._size}, 3)."
            )
        features = list(self._workers().map(self._encode_frame, frames))
        return [np.array(features, np.float32).reshape(len(frames), self._width)]

    def _encode_frame(self, frame: Pixels) -> Floats:
        feature: Floats = self._session.run(None, {"frame": np.ascontiguousarray(frame)})[0]
        return feature


class OnnxClipEncoder:
    """Turns a uint8 clip into the streams of a video encoder, with all threads on one clip."""

    def __init__(self, graph: bytes, spec: FeatureSpec, threads: int) -> None:
        session = cpu_session(graph, _purpose(spec), threads)
        self.encode: EncodeClip = one_at_a_time(lambda clip: session.run(None, {"clip": clip}))


def load_onnx_encoder(
    spec: FeatureSpec, folder: Path | None, threads: int | None = None
) -> OnnxEncoder | OnnxClipEncoder:
    """The encoder for `spec.speed`, converted once and kept in `folder` if there is one.

    `threads` defaults to OMP_NUM_THREADS, as in torch, or else to the usable cores.
    """
    if spec.speed == "exact":
        raise ValueError("Speed exact has no quick encoder: only int8 and fast do.")
    import_onnxruntime(_purpose(spec))  # If it is missing, say so before converting.
    kind = OnnxEncoder if spec.per_frame else OnnxClipEncoder
    return kind(converted_graph(spec, folder), spec, threads or _threads())


def converted_graph(spec: FeatureSpec, folder: Path | None) -> bytes:
    store = folder and ChecksummedStore(folder, "The converted encoder cannot be kept in %s: %s.")
    graph = store.read(graph_name(spec)) if store else None
    if graph is None:
        graph = _convert(spec)
        if store:
            store.write(graph_name(spec), graph)
    return graph


def _convert(spec: FeatureSpec) -> bytes:
    import_extra("onnx", "onnx", _purpose(spec))
    log.info("Converting %s for speed %s.", spec.backbone, spec.speed)
    if spec.per_frame:
        from reelkeep.backbones.onnx.convert import convert

        return convert(spec)
    import_extra("onnxscript", "onnx", _purpose(spec))
    from reelkeep.backbones.onnx.quantise import quantise

    return quantise(spec)


def cpu_session(graph: bytes, purpose: str, threads: int | None = None) -> Any:
    runtime = import_onnxruntime(purpose)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or _threads()
    # Spinning threads would take cores from the decoders and from the other encoders.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _purpose(spec: FeatureSpec) -> str:
    return f"Speed {spec.speed}"


def _threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return within_quota(int(asked)) if asked.isdecimal() and int(asked) else usable_cores()
