"""Reading a live source in real time: naming it, connecting, and sampling on a steady clock.

This is the only place where FFmpeg may open a URL.
"""

import logging
import os
import re
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Literal, Self

import av

from reelkeep.core.errors import Option, Remedy, VideoError
from reelkeep.core.text import without_secrets
from reelkeep.video.container import LENIENT_TAGS, Video, decoder_guard, picture_stream
from reelkeep.video.display import Display
from reelkeep.video.index import FALLBACK_RATE
from reelkeep.video.reader import TimedFrame
from reelkeep.video.rendering import Rendering

log = logging.getLogger(__name__)

SCHEMES = "rtsp", "rtsps", "http", "https"
# A stream may lead to others, as a playlist does, but never to a file.
NETWORK_PROTOCOLS = "rtsp,rtsps,rtp,tcp,udp,tls,http,https,httpproxy,crypto"
PIPE_FORMATS = (
    "mpegts,mpeg,matroska,mov,flv,nut,avi,ogg,ivf,yuv4mpegpipe,"
    "h264,hevc,m4v,obu,mjpeg,mpjpeg,jpeg_pipe"
)
CAMERA_FORMATS = {"darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}
SILENCE_SECONDS = 10  # A connection that brings nothing for this long is lost.
PROBE_MICROSECONDS = "1000000"

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 8
BACK_OFF = 1.2  # The last pause then adds at most a fifth to a gap.
WAIT = Option("wait", True)
REMEDIES: dict[str, Remedy | str] = {
    "url": Remedy("Check the address and the password, or give {} to keep trying.", WAIT),
    "camera": Remedy("Check that it is connected and free, or give {} to keep trying.", WAIT),
    "pipe": "Send a format that can be streamed, as `ffmpeg -i VIDEO -f mpegts -` does.",
}

# Timestamps that advance by more than this, or go back by more than a reordering, have jumped.
JUMP_SECONDS, REORDERING_SECONDS = 2, 0.5
# Once decoding is this far behind, frames are dropped up to the next keyframe.
BACKLOG_SECONDS = 1
# A stream that comes faster than real time, such as a piped file, is held back to this lead. The
# share allows for a camera whose clock runs fast.
LEAD_SECONDS, LEAD_SHARE = 2, 0.01
# FFmpeg makes up timestamps at 25 frames per second for these, whatever the camera's rate.
CLOCKLESS_FORMATS = "mpjpeg", "mjpeg", "jpeg_pipe"


@dataclass(frozen=True)
class LiveSource:
    """`shown` is the only form that may be printed, since `address` can hold a password."""

    kind: Literal["file", "pipe", "camera", "url"]
    shown: str
    address: str = field(repr=False)

    @classmethod
    def of(cls, given: str | os.PathLike[str] | int) -> Self:
        name = str(given) if isinstance(given, int) else os.fspath(given)
        if name == "-":
            return cls("pipe", "standard input", "pipe:0")
        if scheme := re.match(r"(\w+)://", name):
            if scheme[1].lower() not in SCHEMES:
                allowed = ", ".join(SCHEMES)
                raise VideoError(without_secrets(name), f"only these can be watched: {allowed}")
            return cls("url", without_secrets(name), scheme[0].lower() + name[scheme.end() :])
        if name.startswith("camera:") or (name.isdecimal() and not os.path.isfile(name)):  # noqa: PTH113
            device = name.removeprefix("camera:")
            return cls("camera", f"camera {device}", device)
        try:
            mode = Path(name).stat().st_mode
        except OSError as error:
            mistyped = re.search(r"[@?]|^(rtsp|http)s?:", name, re.IGNORECASE)
            raise VideoError(
                "the source" if mistyped else name,
                f"{(error.strerror or 'not found').lower()}.",
                "Give a file, a camera's number, a URL such as rtsp://HOST/PATH, or - for "
                "standard input.",
            ) from None
        if stat.S_ISFIFO(mode):
            return cls("pipe", name, f"file:{name}")
        return cls("camera" if stat.S_ISCHR(mode) else "file", name, name)

    @contextmanager
    def connect(self) -> Iterator[Video]:
        """Open a source that is no file. FFmpeg's errors hold the address, so never show them."""
        address, form = self.address, None
        options = {"analyzeduration": PROBE_MICROSECONDS}
        if self.kind == "url":
            # Over UDP, a busy machine loses packets, and the pictures smear.
            options |= {"protocol_whitelist": NETWORK_PROTOCOLS, "rtsp_transport": "tcp"}
        elif self.kind == "pipe":
            # With no list of formats, a playlist in a named pipe could open other files.
            options |= {"protocol_whitelist": address.partition(":")[0]}
            options |= {"format_whitelist": PIPE_FORMATS}
        else:
            numbered = "/dev/video{}" if address.isdecimal() else "{}"
            form, pattern = CAMERA_FORMATS.get(sys.platform, ("v4l2", numbered))
            address = pattern.format(address)
            options |= {"framerate": "30"} if form == "avfoundation" else {}  # Its default fails.
            if form not in av.formats_available:
                raise VideoError(self.shown, f"this PyAV lacks {form}; pipe the camera in instead")
        timeout = None if self.kind == "pipe" else SILENCE_SECONDS
        with av.open(
            address, "r", form, container_options=options, timeout=timeout, **LENIENT_TAGS
        ) as container:
            stream = picture_stream(container, self.shown)
            video = Video(Path(self.shown), container, stream, streamed=True)
            video.stream.codec_context.options = decoder_guard()
            video.stream.codec_context.thread_count = 1
            yield video


class StreamReader:
    """Gives the timed frames of one connection after another, until `stop` is set.

    Frames lie `step` seconds apart. `dropped` is called for each one that decoding leaves out to
    catch up, and `reconnecting` before each further attempt.
    """

    def __init__(
        self,
        source: LiveSource,
        step: float,
        rendering: Rendering,
        stop: threading.Event,
        dropped: Callable[[], None],
        reconnecting: Callable[[], None],
    ) -> None:
        self._source, self._step, self._rendering = source, step, rendering
        self._stop, self._dropped, self._reconnecting = stop, dropped, reconnecting
        # The first picture sets the size for good, so that a region stays the same part of it.
        self._display: Display | None = None
        self._pictures, self._finished = 0, False
        self._cause = ""

    def connections(self, wait: bool) -> Iterator[Iterator[TimedFrame]]:
        """Unless `wait` is set, a source that has never given a picture is an error."""
        source, pause = self._source, FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            began, before = time.monotonic(), self._pictures
            yield self._connection()
            if self._stop.is_set():
                return
            if not self._pictures and (self._finished or not wait):
                raise VideoError(source.shown, f"{self._cause}.", REMEDIES[source.kind])
            if self._finished:
                return
            if self._pictures > before and time.monotonic() - began > LAST_RETRY_SECONDS:
                pause = FIRST_RETRY_SECONDS
            log.warning("%s: %s. Trying again in %.1f s.", source.shown, self._cause, pause)
            self._reconnecting()
            self._stop.wait(pause)
            pause = min(BACK_OFF * pause, LAST_RETRY_SECONDS)

    def _connection(self) -> Iterator[TimedFrame]:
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

    def _shown(self, video: Video) -> Iterator[TimedFrame]:
        frames = sampled_frames(video, self._step, self._stop.wait, self._dropped)
        for number, frame in enumerate(frames):
            if self._stop.is_set():
                return
            self._display = self._display or Display.of(video, frame, self._rendering)
            picture = self._display.show(frame)
            if not number:
                log.info("Watching %s.", self._source.shown)
            self._pictures += 1
            yield TimedFrame((number + 0.5) * self._step, picture)


def played(frames: Iterable[TimedFrame], stop: threading.Event) -> Iterator[TimedFrame]:
    """Yield each frame of a file when it would be on screen, until `stop` is set."""
    began = time.monotonic()
    for frame in frames:
        if stop.wait(began + frame.seconds - time.monotonic()):
            return
        yield frame


def sampled_frames(
    video: Video, step: float, sleep: Callable[[float], object], dropped: Callable[[], None]
) -> Iterator[av.VideoFrame]:
    """Yield the frame on screen in the middle of each `step` seconds, as soon as it is known."""
    due, shown = step / 2, None
    for seconds, frame in _clocked(video, sleep, dropped):
        while shown is not None and due + 1e-6 < seconds:
            yield shown
            due += step
        shown = frame


class StreamClock:
    """Counts the seconds of one connection from its first frame."""

    def __init__(self, frame_seconds: float) -> None:
        self.seconds = 0.0
        self.frame_seconds = frame_seconds
        self._stamp: float | None = None
        self._arrived: float | None = None

    def advance(self, stamp: float | None, arrived: float, skipped: int = 0) -> float:
        """Move on to the next frame, and return by how many seconds.

        `stamp` is the frame's own time, if it has one, and `arrived` is on the machine's clock.
        `skipped` counts the frames that were dropped since the last one.
        """
        waited = None if self._arrived is None else arrived - self._arrived
        step = None if stamp is None or self._stamp is None else stamp - self._stamp
        expected, self._arrived = (1 + skipped) * self.frame_seconds, arrived
        if step is not None and -REORDERING_SECONDS < step < 0:
            return 0
        if waited is None:
            step = 0
        elif not step:
            step = expected
        elif not 0 < step <= JUMP_SECONDS + 2 * skipped * self.frame_seconds:
            step = max(waited, expected)  # After a pause, that much time has really passed.
        elif not skipped:
            self.frame_seconds = step
        self._stamp = stamp
        self.seconds += step
        return step


def _clocked(
    video: Video, sleep: Callable[[float], object], dropped: Callable[[], None]
) -> Iterator[tuple[float, av.VideoFrame]]:
    stream, clockless = video.stream, video.is_in(*CLOCKLESS_FORMATS)
    clock = StreamClock(1 / float(stream.guessed_rate or FALLBACK_RATE))
    began, backlog, skipped, skipping = None, 0.0, 0, False
    packets = (packet for packet in video.container.demux(stream) if packet.size)
    for packet in chain(packets, [None]):
        arrived = time.monotonic()
        if packet is not None:
            skipping = (skipping or backlog > BACKLOG_SECONDS) and not _may_resume(packet, backlog)
        if skipping:
            skipped, backlog = skipped + 1, backlog - clock.frame_seconds
            dropped()
            continue
        frames = []
        with suppress(av.InvalidDataError):  # The picture recovers at the next keyframe.
            frames = video.decode(packet)
        for frame in frames:
            began = began or arrived
            stamp = None if frame.pts is None else float(frame.pts * (stream.time_base or 1))
            clock.advance(arrived if clockless else stamp, arrived, skipped)
            skipped = 0
            yield clock.seconds, frame
        now = time.monotonic()
        backlog = max(backlog + now - arrived - clock.frame_seconds, 0)
        lead = clock.seconds * (1 - LEAD_SHARE) - (now - (began or now))
        sleep(max(lead - LEAD_SECONDS, 0))


def _may_resume(packet: "av.Packet[av.VideoStream]", backlog: float) -> bool:
    return packet.is_keyframe and backlog <= BACKLOG_SECONDS


def _is_a_recording(video: Video) -> bool:
    """A file on a web server states its size, and a finished playlist its duration."""
    if video.is_in("hls", "dash"):
        return bool(video.container.duration)
    return (video.container.size or 0) > 0
