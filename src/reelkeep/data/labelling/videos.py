"""Finding the video that an export names, which was usually somewhere else when it was labelled."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import Clip
from reelkeep.data.folders import is_hidden
from reelkeep.data.lists.paths import has_video_ending

log = logging.getLogger(__name__)

UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")  # Label Studio puts it before an upload's name.
GIVE_THE_FOLDER = Remedy(
    "Give {} a folder that holds each under its own path or name.", Option("videos")
)


class Videos:
    """The files in and below a folder, by name. Nothing is fetched, whatever an export says."""

    def __init__(self, folder: Path, exports: Path) -> None:
        """An export in a subfolder of `exports` looks first in the same subfolder of `folder`."""
        self._folder, self._exports = folder, exports
        self._taken_for: dict[Path, str] = {}
        self._missed = 0

    def find(self, export: Path, names: Sequence[str], alone: bool) -> Clip:
        """Return the video as a clip. One `alone` in its export may have the export's name."""
        near = self._folder / export.parent.relative_to(self._exports)
        written = [PurePosixPath(name.replace("\\", "/")) for name in names]
        for name in written:
            if not name.is_absolute() and os.path.isfile(near / name):  # noqa: PTH113
                return Clip(Path(os.path.normpath(near / name)))
        clip = self._by_name(export, near, written, alone)
        if names and has_video_ending(names[0]) and not clip.fault:
            meant = os.path.normpath(near / names[0]) if names[0].startswith(".") else names[0]
            if (other := self._taken_for.setdefault(clip.path, meant)) != meant:
                raise DataError(
                    f"both {other} and {meant} would be read from {clip.path}.", GIVE_THE_FOLDER
                )
        self._missed += bool(clip.fault)
        return clip

    def report(self, source: Path) -> None:
        """Say how to name the videos' folder, if some were not found. Their clips say which."""
        if self._missed:
            missed = counted(self._missed, "video")
            log.warning("%s: %s cannot be located. %s", source, missed, GIVE_THE_FOLDER)

    def _by_name(self, export: Path, near: Path, written: list[PurePosixPath], alone: bool) -> Clip:
        plain = [name.parent / name.name[9:] for name in written if UPLOAD_PREFIX.match(name.name)]
        for name in written + plain:
            if files := self._files.get(_bare(name.name)):
                return _closest(name, files, near)
        stems = [name.parent / name.stem for name in written + plain if has_video_ending(name.name)]
        own = [PurePosixPath(export.stem), PurePosixPath(export.absolute().parent.name)] * alone
        for name in [*stems, *written, *own]:
            if files := self._stems.get(_bare(name.name)):
                clip = _closest(name, files, near)
                if stems and not clip.fault:
                    log.warning("%s: %s is taken for its %s.", export, clip.path, written[0].name)
                return clip
        remedy = f"give the folder that holds it, or name it {export.stem}.mp4"
        if stems:
            missing = next(name.name for name in plain + written if has_video_ending(name.name))
            return Clip(self._folder / missing, fault="no such file; give the folder that holds it")
        return Clip(export, fault=f"it names no video that is in {self._folder}; {remedy}")

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        seen = set()
        for folder, inner, names in os.walk(self._folder, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                inner.clear()
                continue
            seen.add(real)
            inner[:] = sorted(name for name in inner if not is_hidden(name))
            for name in sorted(names):
                if not is_hidden(name):
                    files[_bare(name)].append(Path(folder, name))
        return files

    @cached_property
    def _stems(self) -> dict[str, list[Path]]:
        stems = defaultdict(list)
        for files in self._files.values():
            for file in files:
                if has_video_ending(file.name):
                    stems[_bare(file.stem)].append(file)
        return stems


def _bare(name: str) -> str:
    """Uploading turns spaces into underscores, and drops other signs."""
    joined = unicodedata.normalize("NFC", name).casefold().strip()
    return re.sub(r"[^-\w.]", "", joined.replace(" ", "_"))


def _closest(name: PurePosixPath, files: list[Path], near: Path) -> Clip:
    """Of files with the same name, choose the one whose folders agree furthest with the export."""

    def agreement(file: Path) -> tuple[list[bool], bool]:
        same = [a == b for a, b in zip(file.parts[::-1], name.parts[::-1], strict=False)]
        return same[:1] + same[1 : [*same, False].index(False, 1)], file.parent == near

    best = max(map(agreement, files))
    if len(found := [file for file in files if agreement(file) == best]) == 1:
        return Clip(found[0])
    places = listed(map(str, found), 3)
    fault = f"several files could be {name.name}: {places}; give a folder that holds only one"
    return Clip(found[0], fault=fault)
