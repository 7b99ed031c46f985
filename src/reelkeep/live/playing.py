"""Decoding one connection in real time, and sampling its frames evenly."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

import av

from reelkeep.live.clock import StreamClock
from reelkeep.video.container import Video
from reelkeep.video.index import FALLBACK_RATE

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
