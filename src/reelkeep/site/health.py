"""Noticing that a camera is lost, frozen or overloaded."""

import math
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator

from reelkeep.core.results import FROZEN, LOST, OVERLOADED, WatchEvent
from reelkeep.inference.events import new_id, time_of_day
from reelkeep.inference.monitoring import Monitor
from reelkeep.inference.predictor import Decision
from reelkeep.video.reader import TimedFrame

# A camera is lost after this long without a picture, or twice this and a window without an answer.
LOST_SECONDS = 15
# It is frozen after this long with only pictures that it has just sent before. A sensor's noise
# changes even an empty room's.
FROZEN_SECONDS, REMEMBERED_PICTURES = 60, 1000
# A camera is overloaded if footage goes by unseen, or an answer is this late. It is no longer once
# neither has happened for the second number of seconds.
LATE_SECONDS, CALM_SECONDS = 10, 30


class CameraHealth(Monitor):
    """A camera's threads report to it. Another asks for `changes`, so that a stuck one shows."""

    def __init__(self, camera: str, unended: Iterable[WatchEvent]) -> None:
        """`unended` are its troubles from an earlier run. It stays lost until it answers."""
        self._camera, self._origin = camera, time.time()
        self._open = {event.label: event for event in unended}
        self._pictured = self._changed = time.monotonic()
        self._answered = -math.inf if LOST in self._open else self._pictured
        self._awaited_since: float | None = None  # The last answer on this connection.
        self._behind = -math.inf
        self._checksums: deque[int] = deque(maxlen=REMEMBERED_PICTURES)

    @property
    def troubles(self) -> list[str]:
        return list(self._open.copy())

    def watching(self, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        for frame in frames:
            self._pictured = time.monotonic()
            if (checksum := zlib.crc32(frame.picture.tobytes())) not in self._checksums:
                self._checksums.append(checksum)
                self._changed = self._pictured
            yield frame

    def answered(self, decision: Decision, seconds: float, still: bool) -> None:
        self._awaited_since = self._answered = time.monotonic()
        if seconds > LATE_SECONDS:
            self.unseen()

    def connected(self, now: bool) -> None:
        self._awaited_since = None

    def not_decoded(self) -> None:
        self.unseen()

    def unseen(self) -> None:
        self._behind = time.monotonic()

    def changes(self, window_seconds: float) -> Iterator[WatchEvent]:
        """Yield the start of each new trouble, and the end of each that is over."""
        now, since = time.monotonic(), self._awaited_since
        if since is not None and self._pictured - since > window_seconds + LATE_SECONDS:
            self._behind = now
        lost = now - self._pictured > LOST_SECONDS
        lost = lost or now - self._answered > 2 * LOST_SECONDS + window_seconds
        troubles = {
            LOST: lost,
            FROZEN: self._pictured - self._changed > FROZEN_SECONDS and not lost,
            OVERLOADED: now - self._behind < CALM_SECONDS,
        }
        for name, present in troubles.items():
            if present and name not in self._open:
                self._open[name] = self._event("start", name, new_id())
                yield self._open[name]
            elif not present and name in self._open:
                yield self._event("end", name, self._open.pop(name).id)

    def _event(self, kind: str, name: str, own: str) -> WatchEvent:
        now = time.time()
        since = round(now - self._origin, 3)
        return WatchEvent(kind, name, since, 1.0, False, time_of_day(now), own, self._camera, name)
