"""Decoding one connection in real time, on a steady clock, and sampling its frames evenly."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

import av

from reelkeep.video.container import Video
from reelkeep.video.index import FALLBACK_RATE

# Timestamps that advance by more than this, or go back by more than a reordering, have jumped.
JUMP_SECONDS, REORDERING_SECONDS = 2, 0.5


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


# Once decoding is this far behind, frames are dropped up to the next keyframe.
BACKLOG_SECONDS = 1
# A stream that comes faster than real time, such as a piped file, is held back to this lead. The
# share allows for a camera whose clock runs fast.
LEAD_SECONDS, LEAD_SHARE = 2, 0.01
# FFmpeg makes up timestamps at 25 frames per second for these, whatever the camera's rate.
CLOCKLESS_FORMATS = "mpjpeg", "mjpeg", "jpeg_pipe"


def sampled_frames(
    video: Video, step: float, sleep: Callable[[float], object], dropped: Callable[[], None]
) -> Iterator[av.VideoFrame]:
    """Yield the frame on screen in the middle of each `step` seconds, as soon as it is known."""
    due, shown = step / 2, None
    for seconds, frame in _timed_frames(video, sleep, dropped):
        while shown is not None and due + 1e-6 < seconds:
            yield shown
            due += step
        shown = frame


def _timed_frames(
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
