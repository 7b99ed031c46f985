"""Running a converted backbone. Only converting one needs torch and transformers."""

import logging
import os
from pathlib import Path

import numpy as np

from reelkeep.backbones.quick.ort import import_onnxruntime
from reelkeep.backbones.quick.store import graph_path, read_graph, write_graph
from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.extras import import_extra
from reelkeep.core.parallel import lasting_pool, usable_cores
from reelkeep.core.quota import within_quota
from reelkeep.core.spec import FeatureSpec

log = logging.getLogger(__name__)


class QuickEncoder:
    """uint8 frames (frames, size, size, 3) -> float32 features (frames, width).

    A frame is one single-threaded run, so its features depend on nothing but its pixels.
    However many threads call `encode`, at most `threads` frames run at a time.
    """

    def __init__(self, graph: bytes, spec: FeatureSpec, threads: int) -> None:
        runtime = import_onnxruntime(_purpose(spec))
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._workers = lasting_pool(threads)
        self._size, self._width = spec.preprocessing.size, spec.width

    def encode(self, frames: Pixels) -> Floats:
        if frames.dtype != np.uint8 or frames.shape[1:] != (self._size, self._size, 3):
            raise ValueError(
                f"Frames are {frames.dtype} of shape {frames.shape}, "
                f"not uint8 of shape (frames, {self._size}, {self._size}, 3)."
            )
        features = list(self._workers().map(self._encode_frame, frames))
        return np.array(features, np.float32).reshape(len(frames), self._width)

    def _encode_frame(self, frame: Pixels) -> Floats:
        feature: Floats = self._session.run(None, {"frame": np.ascontiguousarray(frame)})[0]
        return feature


def load_quick_encoder(
    spec: FeatureSpec, folder: Path | None, threads: int | None = None
) -> QuickEncoder:
    """The encoder for `spec.speed`, converted once and kept in `folder` if there is one.

    `threads` defaults to OMP_NUM_THREADS, as in torch, or else to the usable cores.
    """
    if spec.speed == "exact":
        raise ValueError("Speed exact has no quick encoder: only int8 and fast do.")
    import_onnxruntime(_purpose(spec))  # If it is missing, say so before converting.
    return QuickEncoder(converted_graph(spec, folder), spec, threads or _threads())


def converted_graph(spec: FeatureSpec, folder: Path | None) -> bytes:
    graph = read_graph(graph_path(folder, spec)) if folder else None
    if graph is None:
        graph = _convert(spec)
        if folder:
            write_graph(graph_path(folder, spec), graph)
    return graph


def _convert(spec: FeatureSpec) -> bytes:
    import_extra("onnx", "onnx", _purpose(spec))
    from reelkeep.backbones.quick.convert import convert

    log.info("Converting %s for speed %s.", spec.backbone, spec.speed)
    return convert(spec)


def _purpose(spec: FeatureSpec) -> str:
    return f"Speed {spec.speed}"


def _threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return within_quota(int(asked)) if asked.isdecimal() and int(asked) else usable_cores()
