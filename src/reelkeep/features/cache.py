"""The feature cache on disk. Safe to delete, to interrupt and to share."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from reelkeep.backbones.onnx.runtime import GRAPH_GLOB
from reelkeep.core.arrays import Floats
from reelkeep.core.digests import DIGITS
from reelkeep.core.files import TEMPORARY_GLOB
from reelkeep.core.spec import FeatureSpec
from reelkeep.core.store import ChecksummedStore

log = logging.getLogger(__name__)

# Raise this whenever reading, framing or augmenting starts to give other pixels.
PIPELINE_VERSION = 4
# Beside the features: unfinished training, trained adapters, and converted encoders.
TRAINING, ADAPTERS, GRAPHS = "training", "adapters", "graphs"
HEX = "[0-9a-f]"
LAYOUT = {
    f"features/{HEX * 2}": "*.f32",
    f"{TRAINING}/{HEX * DIGITS}": "*.arrays",
    f"{ADAPTERS}/{HEX * DIGITS}": "*.arrays",
    GRAPHS: GRAPH_GLOB,
}


def cache_folder() -> Path:
    return Path(os.environ.get("REELKEEP_CACHE") or platformdirs.user_cache_dir("reelkeep"))


def graph_folder() -> Path:
    """Converted encoders hold nothing of any clip, so they are kept even with --no-cache."""
    return cache_folder() / GRAPHS


def pack_streams(streams: Sequence[Floats]) -> bytes:
    """Lay one clip's streams end to end, as little-endian float32."""
    return b"".join(stream.astype("<f4").tobytes() for stream in streams)


def unpack_streams(content: bytes, spec: FeatureSpec) -> list[Floats] | None:
    """Undo `pack_streams`, or return None if the content has another length than the spec's."""
    shapes = spec.stream_shapes
    ends = np.cumsum([steps * width for steps, width in shapes])
    if len(content) != 4 * ends[-1]:
        return None
    parts = np.split(np.frombuffer(content, "<f4"), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


class FeatureCache:
    """Keeps one entry per encoder, clip and view. A damaged entry is a miss."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._store = ChecksummedStore(folder, "Features cannot be cached in %s: %s.")

    def get(self, key: str, spec: FeatureSpec) -> list[Floats] | None:
        return unpack_streams(self._store.read(self._name(key)) or b"", spec)

    def put(self, key: str, streams: Sequence[Floats]) -> None:
        self._store.write(self._name(key), pack_streams(streams))

    def discard(self, keys: Iterable[str]) -> None:
        try:
            for key in keys:
                self._store.delete(self._name(key))
        except OSError as error:
            log.warning("Features were left in the cache %s: %s.", self.folder, error.strerror)

    def usage(self) -> tuple[int, int]:
        """Return the number of encoded clips, and the size of the whole cache in bytes."""
        clips = size = 0
        for folders, entries in LAYOUT.items():
            for file in self.folder.glob(f"{folders}/{entries}"):
                with suppress(FileNotFoundError):
                    size += file.stat().st_size
                    clips += file.suffix == ".f32"
        return clips, size

    def clear(self) -> None:
        """Delete the entries and nothing else, since the folder may be one of the user's."""
        for folders, entries in LAYOUT.items():
            for pattern in entries, TEMPORARY_GLOB:
                for file in list(self.folder.glob(f"{folders}/{pattern}")):
                    file.unlink(missing_ok=True)
            for folder in list(self.folder.glob(folders)):
                with suppress(OSError):
                    folder.rmdir()

    def _name(self, key: str) -> str:
        return f"features/{key[:2]}/{key}.f32"
