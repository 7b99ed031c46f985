"""Keeping the seconds around an alert as a video, within a number of days and gigabytes."""

import io
import logging
import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from PIL import Image

from reelkeep.core.files import TEMPORARY_GLOB
from reelkeep.core.results import WatchEvent
from reelkeep.site.site_file import ClipSettings
from reelkeep.video.reader import TimedFrame
from reelkeep.video.rendering import fitted
from reelkeep.video.writer import write_video

log = logging.getLogger(__name__)

SIDE, JPEG_QUALITY = 360, 85
# Pictures are held this much longer than a clip, since an alert comes after its moment.
SLACK_SECONDS = 30
PATIENCE_SECONDS = 5
CLIP_NAME = r"[0-9a-f]{32}\.mp4"


class RecentPictures:
    """One camera's last pictures, as JPEG in memory. They are those that were sampled.

    A file's are dated as its events are, by their place in it, however late they are read.
    """

    def __init__(self, settings: ClipSettings, is_file: bool) -> None:
        self._is_file = is_file
        self._seconds = settings.before + settings.after + SLACK_SECONDS
        self._pictures: deque[tuple[float, bytes]] = deque()

    def watching(self, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        began = time.time()
        for frame in frames:
            now = min(began + frame.seconds, time.time()) if self._is_file else time.time()
            image = Image.fromarray(frame.picture)
            width, height = (max(side // 2 * 2, 2) for side in fitted(*image.size, SIDE))
            image.resize((width, height)).save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
            self._pictures.append((now, jpeg.getvalue()))
            while self._pictures[0][0] < now - self._seconds:
                self._pictures.popleft()
            yield frame

    def reach(self, moment: float) -> bool:
        return bool(self._pictures) and self._pictures[-1][0] >= moment

    def between(self, start: float, end: float) -> list[tuple[float, bytes]]:
        return [each for each in self._pictures.copy() if start <= each[0] <= end]


class _Due(NamedTuple):
    moment: float
    name: str
    pictures: RecentPictures
    latest: float  # It is written then, even if its last pictures have not come.


class AlertClips:
    """The folder of all cameras' clips. Each is named by its event's `id`."""

    def __init__(self, folder: Path, settings: ClipSettings) -> None:
        self._folder, self._settings, self._lock = folder, settings, threading.Lock()
        self._due: list[_Due] = []
        for unfinished in folder.glob(TEMPORARY_GLOB):
            unfinished.unlink(missing_ok=True)

    def path_of(self, event_id: str) -> Path:
        return self._folder / f"{event_id}.mp4"

    def keep(self, start: WatchEvent, pictures: RecentPictures) -> None:
        with self._lock:
            latest = time.time() + self._settings.after + PATIENCE_SECONDS
            moment = datetime.fromisoformat(start.at).timestamp()
            self._due.append(_Due(moment, start.id, pictures, latest))

    def write_due(self, at_the_end: bool = False) -> None:
        """Write the clips whose last second has passed. At the end, all are written as they are."""
        before, after = self._settings.before, self._settings.after
        with self._lock:
            due = [
                each
                for each in self._due
                if at_the_end
                or each.pictures.reach(each.moment + after)
                or each.latest < time.time()
            ]
            self._due = [each for each in self._due if each not in due]
        for moment, name, pictures, _ in due:
            try:
                self._write(name, pictures.between(moment - before, moment + after))
            except (OSError, av.FFmpegError) as error:
                log.warning("The clip of an alert was not kept: %s.", error.strerror)
            self.prune()

    def prune(self) -> None:
        """Delete the clips that are too old, and then the oldest, until the rest fit."""
        oldest, room = time.time() - 86400 * self._settings.days, self._settings.gigabytes * 1e9
        with suppress(OSError):
            ours = (path for path in self._folder.iterdir() if re.fullmatch(CLIP_NAME, path.name))
            clips = sorted(((path.stat(), path) for path in ours), key=lambda e: -e[0].st_mtime)
            for about, path in clips:
                room -= about.st_size
                if room < 0 or about.st_mtime < oldest:
                    path.unlink(missing_ok=True)

    def _write(self, name: str, pictures: list[tuple[float, bytes]]) -> None:
        if not pictures:
            return
        seconds = pictures[-1][0] - pictures[0][0]
        rate = Fraction((len(pictures) - 1) / seconds if seconds > 0 else 1).limit_denominator(100)
        images = [Image.open(io.BytesIO(jpeg)) for _, jpeg in pictures]
        same = (image.resize(images[0].size) for image in images)
        write_video(self.path_of(name), same, rate)
