"""Reading a source on its own thread, and handing its newest window to the one that encodes."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import VideoError
from reelkeep.inference.monitoring import Monitor
from reelkeep.inference.windows import Frame
from reelkeep.video.container import Video
from reelkeep.video.display import Display
from reelkeep.video.live import sampled_frames
from reelkeep.video.live_source import Source
from reelkeep.video.rendering import Rendering

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 8
BACK_OFF = 1.2  # The last pause then adds at most a fifth to a gap.


class StreamReader:
    """Gives the sampled pictures of one connection after another, until `stop` is set."""

    def __init__(
        self,
        source: Source,
        step: float,
        rendering: Rendering,
        stop: threading.Event,
        monitor: Monitor,
    ) -> None:
        self._source, self._step, self._rendering = source, step, rendering
        self._stop, self._monitor = stop, monitor
        # The first picture sets the size for good, so that a region stays the same part of it.
        self._display: Display | None = None
        self._pictures, self._finished = 0, False
        self._cause = ""

    def connections(self, wait: bool) -> Iterator[Iterator[Pixels]]:
        """Unless `wait` is set, a source that has never given a picture is an error."""
        source, pause = self._source, FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            began, before = time.monotonic(), self._pictures
            yield self._connection()
            if self._stop.is_set():
                return
            if not self._pictures and (self._finished or not wait):
                raise VideoError(source.shown, f"{self._cause}; {REMEDIES[source.kind]}")
            if self._finished:
                return
            if self._pictures > before and time.monotonic() - began > LAST_RETRY_SECONDS:
                pause = FIRST_RETRY_SECONDS
            log.warning("%s: %s. Trying again in %.1f s.", source.shown, self._cause, pause)
            self._monitor.reconnecting()
            self._stop.wait(pause)
            pause = min(BACK_OFF * pause, LAST_RETRY_SECONDS)

    def _connection(self) -> Iterator[Pixels]:
        self._finished = self._source.kind == "pipe"
        try:
            with self._source.connect() as video:
                yield from self._shown(video)
                self._finished |= _is_a_recording(video)
            self._cause = "the stream ended" if self._pictures else "it holds no pictures"
        except (av.FFmpegError, OSError) as error:
            self._cause = "no answer" if isinstance(error, av.ExitError) else str(error.strerror)
            if self._finished and self._pictures:
                log.warning("%s: damaged (%s); the rest is lost.", self._source.shown, self._cause)
        except VideoError as error:
            if not self._pictures:
                raise VideoError(self._source.shown, error.problem.cause) from None
            self._cause = error.problem.cause

    def _shown(self, video: Video) -> Iterator[Pixels]:
        frames = sampled_frames(video, self._step, self._stop.wait, self._monitor.not_decoded)
        for number, frame in enumerate(frames):
            if self._stop.is_set():
                return
            self._display = self._display or Display.of(video, frame, self._rendering)
            picture = self._display.show(frame)
            if not number:
                log.info("Watching %s.", self._source.shown)
            self._pictures += 1
            yield picture


REMEDIES = {
    "url": "check the address and the password, or give --wait to keep trying",
    "camera": "check that it is connected and free, or give --wait to keep trying",
    "pipe": "send a format that can be streamed, as `ffmpeg -i VIDEO -f mpegts -` does",
}


def _is_a_recording(video: Video) -> bool:
    """A file on a web server states its size, and a finished playlist its duration."""
    if video.is_in("hls", "dash"):
        return bool(video.container.duration)
    return (video.container.size or 0) > 0


# Frames are compared as a grid of this many cells per side, which averages sensor noise away.
CELLS = 56
# A frame has moved if any colour of any cell has changed by more than this, out of 255.
LEVELS = 8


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
