"""Reading a live source in real time, through one connection after another."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import av

from reelkeep.core.errors import VideoError
from reelkeep.video.container import Video
from reelkeep.video.display import Display
from reelkeep.video.live_clock import Clocked, clocked, sampled
from reelkeep.video.live_source import LiveSource
from reelkeep.video.reader import TimedFrame
from reelkeep.video.rendering import Rendering

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 8
BACK_OFF = 1.2  # The last pause then adds at most a fifth to a gap.
SNAPSHOT_SECONDS = 0.2  # An address of single pictures is asked no more often than this.
# After a reconnection, a playlist's frames up to this long before the last one seen are repeats.
REPEATED_SECONDS = 60


class StreamObserver:
    """What a reader reports as it runs. This base class does nothing with it."""

    def not_decoded(self) -> None:
        """A frame was dropped, because decoding was behind."""

    def reconnecting(self) -> None:
        """A connection has failed, and will be tried again."""


class StreamReader:
    """Gives the timed frames of one connection after another, until `stop` is set.

    Frames lie `step` seconds apart.
    """

    def __init__(
        self,
        source: LiveSource,
        step: float,
        rendering: Rendering,
        stop: threading.Event,
        observer: StreamObserver,
    ) -> None:
        self._source, self._step, self._rendering = source, step, rendering
        self._stop, self._observer = stop, observer
        # The first picture sets the size for good, so that a region stays the same part of it.
        self._display: Display | None = None
        self._pictures, self._finished, self._played_until = 0, False, -math.inf
        self._played: object = None  # The size and length of a recording, which is played once.
        self._cause = ""
        self._error: Exception | None = None

    def connections(self, wait: bool) -> Iterator[Iterator[TimedFrame]]:
        """Unless `wait` is set, a source that has never given a picture is an error."""
        source, pause = self._source, FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            began, before = time.monotonic(), self._pictures
            yield self._connection()
            if self._stop.is_set():
                return
            if not self._display and (self._finished or not wait):
                raise VideoError(source.shown, f"{self._cause}.", *source.remedies(self._error))
            if self._finished:
                return
            if self._pictures > before and time.monotonic() - began > LAST_RETRY_SECONDS:
                pause = FIRST_RETRY_SECONDS
            log.warning("%s: %s. Trying again in %.1f s.", source.shown, self._cause, pause)
            self._observer.reconnecting()
            self._stop.wait(pause)
            pause = min(BACK_OFF * pause, LAST_RETRY_SECONDS)

    def _connection(self) -> Iterator[TimedFrame]:
        self._finished, self._error = self._source.kind == "pipe" and not self._source.endless, None
        try:
            for number, frame in enumerate(sampled(self._frames(), self._step)):
                assert self._display
                picture = self._display.show(frame)
                if not number:
                    log.info("Watching %s.", self._source.shown)
                self._pictures += 1
                yield TimedFrame((number + 0.5) * self._step, picture)
            self._cause = "the stream ended" if self._display else "it holds no pictures"
        except (av.FFmpegError, OSError) as error:
            silent = isinstance(error, av.ExitError) or not error.strerror
            self._cause, self._error = "no answer" if silent else str(error.strerror), error
            if self._finished and self._pictures:
                log.warning("%s: damaged (%s); the rest is lost.", self._source.shown, self._cause)
        except VideoError as error:
            if not self._pictures:
                raise VideoError(self._source.shown, error.problem.cause) from None
            self._cause = error.problem.cause

    def _frames(self) -> Iterator[Clocked]:
        """An address that gives a single picture is asked again and again.

        If it then gives a stream, as a camera does once it has started, that is read instead.
        """
        began = None
        while not self._stop.is_set():
            asked = time.monotonic()
            with self._source.connect() as video:
                if (extent := (video.container.size, video.container.duration)) == self._played:
                    return
                frames = self._new_frames(video)
                first = list(islice(frames, 2))
                if first and not self._display:
                    self._display = Display.of(video, first[0][1], self._rendering)
                if len(first) != 1 or not (video.can_reconnect and video.holds_pictures):
                    since = 0 if began is None else asked - began
                    yield from ((since + seconds, frame) for seconds, frame in chain(first, frames))
                    if first and video.is_recording:
                        self._finished, self._played = not self._source.endless, extent
                    return
            began = began or asked
            yield asked - began, first[0][1]
            self._stop.wait(asked + max(self._step, SNAPSHOT_SECONDS) - time.monotonic())

    def _new_frames(self, video: Video) -> Iterator[Clocked]:
        """Leave out what a playlist that has stalled gives again, since that is not now."""
        until, skipped, playlist = self._played_until, 0.0, video.is_in("hls")
        for seconds, frame in clocked(video, self._stop.wait, self._observer.not_decoded):
            if self._stop.is_set():
                return
            if playlist and frame.time is not None:
                if until - REPEATED_SECONDS < frame.time <= until:
                    skipped = seconds
                    continue
                self._played_until = frame.time
            yield seconds - skipped, frame


def played(frames: Iterable[TimedFrame], stop: threading.Event) -> Iterator[TimedFrame]:
    """Yield each frame of a file when it would be on screen, until `stop` is set."""
    began = time.monotonic()
    for frame in frames:
        if stop.wait(began + frame.seconds - time.monotonic()):
            return
        yield frame
