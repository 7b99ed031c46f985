"""Resolving the paths in a list file to files on this machine."""

import os
import re
import unicodedata
from pathlib import Path

from reelkeep.data.folders import is_sidecar
from reelkeep.video.frame_folder import is_image

# Used only to find a list's path column: a clip may have any file extension.
VIDEO_ENDING = re.compile(
    r"\.(mp4|m4v|mov|avi|mkv|webm|wmv|asf|flv|mpe?g|m2?ts|ts|3gp|ogv|mxf|vob|gif|y4m|h26[45])$",
    re.IGNORECASE,
)
WINDOWS_ABSOLUTE = re.compile(r"[A-Za-z]:[\\/]|\\\\")
FOREIGN = "a Windows path, which does not exist here; write it relative to the list's folder"


def has_video_ending(text: str) -> bool:
    return VIDEO_ENDING.search(text) is not None


class ListPaths:
    """Resolves a list's paths, relative to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._entries: dict[Path, dict[str, str]] = {}

    def locate(self, text: str) -> Path:
        path = self.folder / text
        if (text.isascii() and "\\" not in text) or _exists(path):
            return path
        slashed = Path(text.replace("\\", "/"))
        path = self.folder / slashed
        return path if text.isascii() or _exists(path) else self._respelt(slashed)

    def fault(self, text: str) -> str | None:
        """Return why this path cannot exist on this machine, or None if it can."""
        foreign = os.name != "nt" and WINDOWS_ABSOLUTE.match(text)
        return FOREIGN if foreign and not _exists(self.folder / text) else None

    def is_clip(self, text: str) -> bool:
        """Return whether the text names an existing file (not a sidecar) or folder of pictures."""
        if not text or not _exists(path := self.locate(text)):
            return False
        try:
            return any(map(is_image, path.iterdir())) if path.is_dir() else not is_sidecar(path)
        except OSError:
            return False

    def pictures_in(self, text: str) -> int:
        """Count the pictures in the folder that the text names, if it names one."""
        try:
            return sum(map(is_image, self.locate(text).iterdir()))
        except (OSError, ValueError):
            return 0

    def evidence(self, text: str) -> int:
        """Return 2 if the text names an existing clip, 1 if it has a video extension, or else 0."""
        return 2 if self.is_clip(text) else int(has_video_ending(text))

    def _respelt(self, relative: Path) -> Path:
        """Match a path by its Unicode NFC form: macOS stores accents as separate characters."""
        path = self.folder
        for part in relative.parts:
            exact = part.isascii() or _exists(path / part)
            path /= part if exact else self._names_in(path).get(_joined(part), part)
        return path

    def _names_in(self, folder: Path) -> dict[str, str]:
        if folder not in self._entries:
            try:
                names = sorted(entry.name for entry in folder.iterdir())
            except (OSError, ValueError):
                names = []
            self._entries[folder] = {
                _joined(os.fsencode(name).decode(errors="replace")): name for name in names
            }
        return self._entries[folder]


def _joined(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on overlong text.)
