"""Running a converted backbone. Only converting one needs torch and transformers."""

import gc
import hashlib
import importlib
import json
import logging
import os
import zlib
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from reelkeep.core.arrays import EncodeClip, Floats, Pixels
from reelkeep.core.files import ChecksummedStore, checksum
from reelkeep.core.machine import lasting_pool, one_at_a_time, usable_cores, within_quota
from reelkeep.core.progress import Percentage, Progress
from reelkeep.core.spec import FeatureSpec

log = logging.getLogger(__name__)

# Raise this whenever conversion starts to give other features.
RECIPE = 1
VIDEO_FIELDS = {"frames", "pooling", "block", "patches"}  # These shape a video encoder's graph.
GRAPH_GLOB = "*.graph"
UNUSED_FIELD = 15 << 3 | 2  # Protocol Buffers' tag for bytes in field 15. Their length follows it.
SKIPPED = bytes([UNUSED_FIELD, 2])


def graph_name(spec: FeatureSpec) -> str:
    parts = [RECIPE, spec.weights, spec.preprocessing.model_dump(), spec.speed]
    parts += [] if spec.per_frame else [spec.model_dump(include=VIDEO_FIELDS)]
    key = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    return GRAPH_GLOB.replace("*", f"{spec.speed}-{key[:32]}")


def is_converted(spec: FeatureSpec, folder: Path) -> bool:
    return (folder / graph_name(spec)).is_file()


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, on import.
    runtime = importlib.import_module("onnxruntime")
    runtime.disable_telemetry_events()  # The host program may have imported it first.
    return runtime


class OnnxEncoder:
    """Turns a uint8 clip (frames, size, size, 3) into one stream (frames, width).

    A frame is one single-threaded run, so its features depend on nothing but its pixels.
    However many threads call `encode`, at most `threads` frames run at a time.
    """

    def __init__(self, graph: bytes | Path, spec: FeatureSpec, threads: int) -> None:
        self._session = cpu_session(graph, 1)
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

    def __init__(self, graph: bytes | Path, spec: FeatureSpec, threads: int) -> None:
        session = cpu_session(graph, threads)
        self.encode: EncodeClip = one_at_a_time(lambda clip: session.run(None, {"clip": clip}))


def load_onnx_encoder(
    spec: FeatureSpec,
    folder: Path | None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> OnnxEncoder | OnnxClipEncoder:
    """The encoder for `spec.speed`, converted once and kept in `folder` if there is one.

    `threads` defaults to OMP_NUM_THREADS, as in torch, or else to the usable cores.
    """
    if spec.speed == "exact":
        raise ValueError("Speed exact has no quick encoder: only int8 and fast do.")
    kind = OnnxEncoder if spec.per_frame else OnnxClipEncoder
    return kind(_to_load(spec, folder, progress or Progress()), spec, threads or _threads())


def converted_graph(
    spec: FeatureSpec, folder: Path | None, progress: Progress | None = None
) -> bytes:
    kept = folder and _KeptGraphs(folder)
    graph = kept.read(graph_name(spec)) if kept else None
    if graph is None:
        graph = _convert(spec, progress or Progress())
        if kept:
            kept.write(graph_name(spec), graph)
    return graph


def cpu_session(graph: bytes | Path, threads: int | None = None) -> Any:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or _threads()
    # Spinning threads would take cores from the decoders and from the other encoders.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class _KeptGraphs:
    """Keeps graphs in a form in which ONNX Runtime can open the file itself.

    Given bytes, ONNX Runtime copies them twice and holds on to them, which costs hundreds of
    megabytes. A kept file ends with four bytes of checksum, though. So the graph is padded such
    that those read as one more field of the model, of a number that ONNX does not use and that
    every reader skips.
    """

    def __init__(self, folder: Path) -> None:
        self._store = ChecksummedStore(folder, "The converted encoder cannot be kept in %s: %s.")

    def read(self, name: str) -> bytes | None:
        return self._store.read(name)

    def file(self, name: str) -> Path | None:
        """Return the graph's file, if it is whole and is an ONNX model to its last byte."""
        ending = self._store.verify(name)
        return self._store.folder / name if ending and ending.startswith(SKIPPED) else None

    def write(self, name: str, graph: bytes) -> None:
        so_far = zlib.crc32(graph)
        paddings = (bytes([UNUSED_FIELD, 4]) + number.to_bytes(4) for number in count())
        padding = next(each for each in paddings if checksum([each], so_far).startswith(SKIPPED))
        self._store.write(name, graph, padding)


def _to_load(spec: FeatureSpec, folder: Path | None, progress: Progress) -> bytes | Path:
    """Return the graph's file where there is one, since that loads in less memory."""
    if folder is None:
        return _convert(spec, progress)
    kept, name = _KeptGraphs(folder), graph_name(spec)
    if file := kept.file(name):
        return file
    graph = converted_graph(spec, folder, progress)
    return kept.file(name) or graph


def _convert(spec: FeatureSpec, progress: Progress) -> bytes:
    log.info("Converting %s for speed %s. This is done once.", spec.backbone, spec.speed)
    with progress.stage(f"Converting {spec.family}", 100) as advance:
        if spec.per_frame:
            from reelkeep.encoders.onnx.image_encoder import convert

            return convert(spec, Percentage(advance))
        from reelkeep.encoders.onnx.video_encoder import quantise

        graph = quantise(spec, Percentage(advance))
    gc.collect()  # Tracing leaves the torch model in reference cycles.
    return graph


def _threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return within_quota(int(asked)) if asked.isdecimal() and int(asked) else usable_cores()
