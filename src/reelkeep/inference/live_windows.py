"""Reading a source on its own thread, and handing its newest window to the one that encodes."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Pixels
from reelkeep.inference.windows import FittedFrame
from reelkeep.video.reader import TimedFrame

POLL_SECONDS = 0.1  # A signal's handler cannot wake a waiting thread, so `stop` is polled.
PARTING_SECONDS = 1  # The reader is not waited for longer, since a pipe may block it for good.
HELD_CONNECTIONS = 4
# Frames are compared as a grid of this many cells per side, which averages sensor noise away.
CELLS = 56
# A frame has moved if any colour of any cell has changed by more than this, out of 255.
LEVELS = 8


class LiveWindow(NamedTuple):
    """The newest window. `moved` numbers the last frame that differs from those before."""

    start: int
    frames: list[FittedFrame]
    moved: int
    arrived: float


@dataclass
class Connection:
    """The frames of one connection. It `began` that many seconds after the first one did."""

    began: float = 0
    latest: LiveWindow | None = None
    ended: bool = False


class WindowBuffer:
    """Keeps only the newest window, so a slow encoder skips windows and never falls behind.

    `sources` gives the frames of each connection. They lie `step` seconds apart.
    """

    def __init__(
        self,
        sources: Iterable[Iterable[TimedFrame]],
        fit: Callable[[Pixels], FittedFrame],
        length: int,
        step: float,
    ) -> None:
        self._sources, self._fit, self._length, self._step = sources, fit, length, step
        self._changed = threading.Condition()
        self._held: deque[Connection] = deque(maxlen=HELD_CONNECTIONS)
        self._error: BaseException | None = None
        self._done = False
        self._thread = threading.Thread(target=self._read, name="reelkeep-watch", daemon=True)
        self.began = 0.0  # The time of day of the first frame, in seconds since 1970.

    def connections(self, stop: threading.Event) -> Iterator[Connection]:
        self._thread.start()
        while self._wait(lambda: self._held or self._done, stop) and self._held:
            yield self._held.popleft()
        if self._error:
            raise self._error

    def windows(
        self, connection: Connection, stride: int, stop: threading.Event
    ) -> Iterator[LiveWindow]:
        """Yield windows at least `stride` frames apart, and the connection's last one."""
        last = -stride

        def due() -> bool:
            latest = connection.latest
            return connection.ended or bool(latest and latest.start >= last + stride)

        while self._wait(due, stop) and (latest := connection.latest) and latest.start > last:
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
        origin, end, connection = math.inf, 0.0, None
        try:
            for source in self._sources:
                connection, motion, began, last_end = None, MotionDetector(), math.inf, end
                frames: deque[FittedFrame] = deque(maxlen=self._length)
                for number, timed in enumerate(source):
                    now = time.monotonic()
                    frames.append(self._fit(timed.picture))
                    moved = motion.last_movement(number, frames[-1].fitted[0])
                    with self._changed:
                        if connection is None:
                            self._held.append(connection := Connection())
                        if number < self._length:
                            # Opening a stream holds its first frames back, so the promptest frame
                            # of the first window dates the connection.
                            began = min(began, now - timed.seconds)
                            if not last_end:
                                origin, self.began = began, time.time() - time.monotonic() + began
                            connection.began = max(began - origin, last_end)
                        if (start := number + 1 - self._length) >= 0:
                            connection.latest = LiveWindow(start, list(frames), moved, now)
                        self._changed.notify()
                    end = connection.began + (number + 1) * self._step
                if connection:
                    connection.ended = True
        except BaseException as error:
            self._error = error
            if connection:
                connection.ended = True
        finally:
            self._done = True


class MotionDetector:
    """Compares each frame with the last one that moved, so that a slow change adds up."""

    def __init__(self) -> None:
        self._anchor: Pixels | None = None
        self._number = 0

    def last_movement(self, number: int, frame: Pixels) -> int:
        """Look at the next frame, and return the number of the last one that moved."""
        cells = np.asarray(Image.fromarray(frame).resize((CELLS, CELLS), Image.Resampling.BOX))
        if self._anchor is None or np.abs(cells.astype(np.int16) - self._anchor).max() > LEVELS:
            self._anchor, self._number = cells, number
        return self._number
