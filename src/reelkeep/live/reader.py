"""Reading a source on a thread of its own, and connecting again when it is lost."""

import logging
import threading
import time
from collections.abc import Iterator

import av

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import VideoError
from reelkeep.live.monitor import Monitor
from reelkeep.live.playing import sampled_frames
from reelkeep.live.source import Source
from reelkeep.video.container import Video
from reelkeep.video.display import Display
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
