"""The feature cache on disk. Safe to delete, to interrupt and to share.

All that is cached of one clip lies in one folder, so that it can be erased without knowing the
settings that made it. Empty files beside the entries, its tags, tie the clip to its recording and
its group.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from reelkeep.core.arrays import Floats
from reelkeep.core.files import CLIP_DIGITS, DIGITS, TEMPORARY_GLOB, ChecksummedStore, digest
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip
from reelkeep.encoders.onnx.runtime import GRAPH_GLOB
from reelkeep.encoders.views import View

# Raise this whenever reading, framing or augmenting starts to give other pixels.
PIPELINE_VERSION = 4
# Beside the features: unfinished training, trained adapters, and converted encoders.
TRAINING, ADAPTERS, GRAPHS = "training", "adapters", "graphs"
TRAINED_ON = "clips.hashes"  # The file that lists the clips behind a folder of weights.
HEX = "[0-9a-f]"
SHARDS = f"features/{HEX * 2}"
CLIP_FOLDERS = f"{SHARDS}/{HEX * CLIP_DIGITS}"
WEIGHT_FOLDERS = [f"{kind}/{HEX * DIGITS}" for kind in (TRAINING, ADAPTERS)]
# The files of each kind of folder, in the order in which they are deleted: what tells whose a
# folder is goes last.
LAYOUT = {
    CLIP_FOLDERS: ["*.f32", "*.windows", TEMPORARY_GLOB, "*.recording", "*.group"],
    SHARDS: ["*.f32", TEMPORARY_GLOB],
    **{folders: ["*.arrays", TEMPORARY_GLOB, TRAINED_ON] for folders in WEIGHT_FOLDERS},
    GRAPHS: [GRAPH_GLOB, TEMPORARY_GLOB],
}


def cache_folder() -> Path:
    return Path(os.environ.get("REELKEEP_CACHE") or platformdirs.user_cache_dir("reelkeep"))


def graph_folder() -> Path:
    """Converted encoders hold nothing of any clip, so they are kept even if features are not."""
    return cache_folder() / GRAPHS


def cache_key(spec: FeatureSpec, clip_hash: str, view: View, precision: str) -> str:
    """Each encoder is cached apart, so A+B reuses the features of A."""
    parts = [PIPELINE_VERSION, spec.identity(), clip_hash, str(view), precision]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def group_tag(name: str) -> str:
    return f"{digest(name)}.group"


def camera_group(name: str) -> str:
    """Return the group by which a camera's footage is tagged. No group of clips has this name."""
    return f"camera\n{name}"


def recording_tag(file_hash: str) -> str:
    return f"{file_hash[:CLIP_DIGITS]}.recording"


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
    """Keeps one entry per clip, encoder and view. A damaged entry is a miss."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._store = ChecksummedStore(folder, "Features cannot be cached in %s: %s.")

    def get(self, clip_hash: str, key: str, spec: FeatureSpec) -> list[Floats] | None:
        with suppress(OSError):
            self.sort_entry(clip_hash, key)
        return unpack_streams(self._store.read(_entry(clip_hash, key)) or b"", spec)

    def put(self, clip_hash: str, key: str, streams: Sequence[Floats]) -> None:
        self._store.write(_entry(clip_hash, key), pack_streams(streams))

    def read(self, clip_hash: str, name: str) -> bytes | None:
        return self._store.read(f"{_folder(clip_hash)}/{name}")

    def write(self, clip_hash: str, name: str, content: bytes) -> None:
        """Keep a file of the clip's. `LAYOUT` must have its name, or it is never erased."""
        self._store.write(f"{_folder(clip_hash)}/{name}", content)

    def tag(self, clips: Iterable[Clip]) -> None:
        """Note the recording and the group of identified clips, for `erase` to find them by."""
        for clip in (clip for clip in clips if clip.file_hash):
            with suppress(OSError):  # Then no entry can be written either, which is reported.
                (folder := self.folder / _folder(clip.hash)).mkdir(parents=True, exist_ok=True)
                (folder / recording_tag(clip.file_hash)).touch()
                if clip.group:
                    (folder / group_tag(clip.group)).touch()

    def unsorted_entries(self) -> list[Path]:
        """List the entries from releases that did not give each clip a folder."""
        return list(self.folder.glob(f"{SHARDS}/*.f32"))

    def sort_entry(self, clip_hash: str, key: str) -> None:
        """Move an unsorted entry into its clip's folder, if there is one under this key."""
        if (unsorted := self.folder / f"features/{key[:2]}/{key}.f32").exists():
            (self.folder / _folder(clip_hash)).mkdir(parents=True, exist_ok=True)
            unsorted.replace(self.folder / _entry(clip_hash, key))

    def find(self, clips: Collection[str], tags: Collection[str]) -> list[Path]:
        """List the folders of the clips that have one of these short hashes or tags."""
        return [
            folder
            for folder in self.folder.glob(CLIP_FOLDERS)
            if folder.name in clips
            or (tags and any(file.name in tags for file in folder.glob("*")))
        ]

    def erase(self, clips: Collection[str], tags: Collection[str], spared: Collection[str]) -> None:
        """Delete all that may derive from these clips, from tagged ones, or from their recordings.

        That includes whatever does not say which clips it is from. `spared` clips' entries stay.
        """
        named = [folder for folder in self.find(clips, tags) if folder.name not in spared]
        recordings = {tag.name for folder in named for tag in folder.glob("*.recording")}
        others = {*self.find((), recordings)} - {*named}
        # The named folders go last: after a kill, they lead to the others again.
        doomed = [*(folder for folder in others if folder.name not in spared), *named]
        gone = {*clips, *(folder.name for folder in doomed)} - {*spared}
        for kind in WEIGHT_FOLDERS:
            for folder in list(self.folder.glob(kind)):
                listing = folder / TRAINED_ON
                if not listing.exists() or gone.intersection(listing.read_text().split()):
                    _delete(folder, kind)
        for folder in doomed:
            _delete(folder, CLIP_FOLDERS)
        for folder in list(self.folder.glob(SHARDS)):
            _delete(folder, SHARDS)

    def usage(self) -> tuple[int, int]:
        """Return the number of encoded clips, and the size of the whole cache in bytes."""
        clips = size = 0
        for kind, (entries, *_) in LAYOUT.items():
            for file in self.folder.glob(f"{kind}/{entries}"):
                with suppress(FileNotFoundError):
                    size += file.stat().st_size
                    clips += file.suffix == ".f32"
        return clips, size

    def clear(self) -> None:
        for kind in LAYOUT:
            for folder in list(self.folder.glob(kind)):
                _delete(folder, kind)


def _folder(clip_hash: str) -> str:
    return f"features/{clip_hash[:2]}/{clip_hash[:CLIP_DIGITS]}"


def _entry(clip_hash: str, key: str) -> str:
    return f"{_folder(clip_hash)}/{key}.f32"


def _delete(folder: Path, kind: str) -> None:
    """Delete the cache's own files and nothing else, since the cache may be a user's folder."""
    for pattern in LAYOUT[kind]:
        for file in list(folder.glob(pattern)):
            file.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
