"""A watched source's windows: all of a file's, or the newest of a stream that a thread reads."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Pixels
from reelkeep.core.spec import FeatureSpec
from reelkeep.inference.predictor import Backend, WindowOutput
from reelkeep.inference.windows import FittedFrame, fitted_frame, window_length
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

    def is_still_since(self, start: int) -> bool:
        return self.moved <= start


class SlidingWindow:
    def __init__(self, specs: Sequence[FeatureSpec]) -> None:
        self._specs, self._motion, self._count = specs, MotionDetector(), 0
        self._frames: deque[FittedFrame] = deque(maxlen=window_length(specs))

    def add(self, picture: Pixels, arrived: float) -> LiveWindow | None:
        """Take the next frame, and return the window that ends with it, once one is full."""
        self._frames.append(fitted_frame(picture, self._specs))
        moved = self._motion.last_movement(self._count, self._frames[-1].fitted[0])
        self._count += 1
        if len(self._frames) != self._frames.maxlen:
            return None
        return LiveWindow(self._count - len(self._frames), list(self._frames), moved, arrived)


def every_window(
    frames: Iterable[TimedFrame], specs: Sequence[FeatureSpec], stride: int
) -> Iterator[LiveWindow]:
    """Yield the windows that start a whole number of strides in, and the last one."""
    sliding, window, began = SlidingWindow(specs), None, time.monotonic()
    for frame in frames:
        window = sliding.add(frame.picture, min(began + frame.seconds, time.monotonic()))
        if window and not window.start % stride:
            yield window
    if window and window.start % stride:
        yield window


class WindowScorer:
    """A window keeps the last one's scores if nothing has moved since that began."""

    def __init__(self) -> None:
        self._last: WindowOutput | None = None

    def is_still(self, window: LiveWindow) -> bool:
        return self._last is not None and window.is_still_since(self._last[0].start)

    def score(self, backend: Backend, window: LiveWindow) -> WindowOutput:
        if self._last is None or not self.is_still(window):
            self._last = backend.score_window(window.start, window.frames)
        return self._last


@dataclass
class Connection:
    """The frames of one connection. It `began` that many seconds after the first one did.

    `time_of_day` is the same moment in seconds since 1970. `taken` is the start of the last window
    that was scored.
    """

    began: float = 0
    time_of_day: float = 0
    taken: float = -math.inf
    latest: LiveWindow | None = None
    ended: bool = False


class WindowBuffer:
    """Keeps only the newest window, so a slow encoder skips windows and never falls behind.

    `sources` gives the frames of each connection. They lie `step` seconds apart.
    """

    def __init__(
        self, sources: Iterable[Iterable[TimedFrame]], specs: Sequence[FeatureSpec], step: float
    ) -> None:
        self._sources, self._specs, self._step = sources, specs, step
        self._changed = threading.Condition()
        self._held: deque[Connection] = deque(maxlen=HELD_CONNECTIONS)
        self._error: BaseException | None = None
        self._done = False
        self._thread = threading.Thread(target=self._read, name="reelkeep-watch", daemon=True)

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

        def due() -> bool:
            latest = connection.latest
            return connection.ended or bool(latest and latest.start >= connection.taken + stride)

        while self._wait(due, stop) and (latest := connection.latest):
            if latest.start <= connection.taken:
                return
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
                connection, sliding, began, last_end = (
                    None,
                    SlidingWindow(self._specs),
                    math.inf,
                    end,
                )
                for number, timed in enumerate(source):
                    window = sliding.add(timed.picture, now := time.monotonic())
                    with self._changed:
                        if connection is None:
                            self._held.append(connection := Connection())
                        if not connection.latest:
                            # Opening a stream holds its first frames back, so the promptest frame
                            # of the first window dates the connection.
                            began = min(began, now - timed.seconds)
                            origin = origin if last_end else began
                            connection.began = max(began - origin, last_end)
                            ago = time.monotonic() - origin - connection.began
                            connection.time_of_day = time.time() - ago
                        connection.latest = window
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
