"""Handing the newest window from the thread that reads to the one that encodes."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from reelkeep.core.arrays import Pixels
from reelkeep.live.motion import MotionDetector
from reelkeep.timeline.windows import Frame

POLL_SECONDS = 0.1  # A signal's handler cannot wake a waiting thread, so `stop` is polled.
PARTING_SECONDS = 1  # The reader is not waited for longer, since a pipe may block it for good.
HELD_STRETCHES = 4


class Latest(NamedTuple):
    """A stretch's newest window. `moved` numbers the last frame that differs from those before."""

    start: int
    frames: list[Frame]
    moved: int
    arrived: float


@dataclass
class Stretch:
    """The frames of one connection. It `began` that many seconds after the first one did."""

    began: float = 0
    latest: Latest | None = None
    ended: bool = False


class Feed:
    """Keeps only the newest window, so a slow encoder skips windows and never falls behind."""

    def __init__(
        self,
        connections: Iterable[Iterable[Pixels]],
        fit: Callable[[Pixels], Frame],
        length: int,
        step: float,
    ) -> None:
        self._connections, self._fit, self._length, self._step = connections, fit, length, step
        self._changed = threading.Condition()
        self._stretches: deque[Stretch] = deque(maxlen=HELD_STRETCHES)
        self._error: BaseException | None = None
        self._done = False
        self._thread = threading.Thread(target=self._read, name="reelkeep-watch", daemon=True)
        self.began = 0.0  # The time of day of the first frame, in seconds since 1970.

    def stretches(self, stop: threading.Event) -> Iterator[Stretch]:
        self._thread.start()
        while self._wait(lambda: self._stretches or self._done, stop) and self._stretches:
            yield self._stretches.popleft()
        if self._error:
            raise self._error

    def windows(self, stretch: Stretch, stride: int, stop: threading.Event) -> Iterator[Latest]:
        """Yield windows at least `stride` frames apart, and the stretch's last one."""
        last = -stride

        def due() -> bool:
            return stretch.ended or bool(stretch.latest and stretch.latest.start >= last + stride)

        while self._wait(due, stop) and (latest := stretch.latest) and latest.start > last:
            last = latest.start
            yield latest

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join(PARTING_SECONDS)

    def _wait(self, ready: Callable[[], object], stop: threading.Event) -> bool:
        with self._changed:
            while not (stop.is_set() or ready()):
                self._changed.wait(POLL_SECONDS)
        return not stop.is_set()

    def _read(self) -> None:
        origin, end, stretch = math.inf, 0.0, None
        try:
            for pictures in self._connections:
                stretch, motion, began, last_end = None, MotionDetector(), math.inf, end
                frames: deque[Frame] = deque(maxlen=self._length)
                for number, picture in enumerate(pictures):
                    now = time.monotonic()
                    frames.append(self._fit(picture))
                    moved = motion.last_movement(number, frames[-1].fitted[0])
                    with self._changed:
                        if stretch is None:
                            self._stretches.append(stretch := Stretch())
                        if number < self._length:
                            # Opening a stream holds its first frames back, so the promptest frame
                            # of the first window dates the stretch.
                            began = min(began, now - (number + 0.5) * self._step)
                            if not last_end:
                                origin, self.began = began, time.time() - time.monotonic() + began
                            stretch.began = max(began - origin, last_end)
                        if (start := number + 1 - self._length) >= 0:
                            stretch.latest = Latest(start, list(frames), moved, now)
                        self._changed.notify()
                    end = stretch.began + (number + 1) * self._step
                if stretch:
                    stretch.ended = True
        except BaseException as error:
            self._error = error
            if stretch:
                stretch.ended = True
        finally:
            self._done = True
