"""Features on disk, a file a clip and view. Safe to delete, to interrupt and to share."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from reelkeep.backbones.quick.store import GRAPH_GLOB
from reelkeep.core.arrays import Floats
from reelkeep.core.digests import DIGITS, checksum
from reelkeep.core.files import TEMPORARY_GLOB, atomic_write
from reelkeep.core.spec import FeatureSpec

log = logging.getLogger(__name__)

# Raise this whenever reading, framing or augmenting starts to give other pixels.
PIPELINE_VERSION = 3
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
    """It is used even where features are not cached: converted encoders hold nothing of clips."""
    return cache_folder() / GRAPHS


def cache_key(spec: FeatureSpec, clip_hash: str, view: str, arithmetic: str) -> str:
    parts = [PIPELINE_VERSION, spec.identity(), clip_hash, view, arithmetic]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class FeatureCache:
    """An entry is little-endian float32 values and their CRC-32. A damaged entry is a miss."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._warned = False

    def get(self, key: str, spec: FeatureSpec) -> Floats | None:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        values = content[:-4]
        if len(values) != 4 * spec.frames * spec.width or content[-4:] != checksum(values):
            return None
        return np.frombuffer(values, "<f4").reshape(spec.shape)

    def put(self, key: str, features: Floats) -> None:
        values, path = features.astype("<f4").tobytes(), self._path(key)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, sync=False) as file:
                file.write(values + checksum(values))
        except OSError as error:
            if not self._warned:
                log.warning("Features cannot be cached in %s: %s.", self.folder, error.strerror)
            self._warned = True

    def usage(self) -> tuple[int, int]:
        """The number of encoded clips, and the bytes of all that it holds."""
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

    def _path(self, key: str) -> Path:
        return self.folder / "features" / key[:2] / f"{key}.f32"
