"""The time of each frame of a live stream, and the pace at which the stream is read."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain

import av

from reelkeep.video import doubts, live_source
from reelkeep.video.container import PLAYLIST_FORMATS, Packets, Video
from reelkeep.video.index import FALLBACK_RATE

log = logging.getLogger(__name__)

# Timestamps that advance by more than this, or go back by more than a reordering, have jumped.
JUMP_SECONDS, REORDERING_SECONDS = 2, 0.5
# Once decoding is this far behind, frames are dropped up to the next keyframe.
BACKLOG_SECONDS = 1
# A recording or a pipe that comes faster than real time is held back to this lead. The share allows
# for a piped camera whose clock runs fast.
LEAD_SECONDS, LEAD_SHARE = 2, 0.01
# The first keyframe may take this many times as long as any later picture.
FIRST_PATIENCE = 3
# A camera that has no frame yet is asked again after this long.
RETRY_SECONDS = 0.005
# A stream without timestamps has its rate measured for this long, from the first packet that had
# to be waited for. It is a recording if it then exceeds a camera's rate, or never makes us wait.
MEASURED_SECONDS, WAITED_SECONDS, FASTEST_CAMERA, MOST_MEASURED = 1, 0.004, 125, 400
# Earlier waits do not count: on a busy machine, the packets that have piled up are waited for too.
SETTLING_SECONDS = 0.5

Clocked = tuple[float, av.VideoFrame]
Sleep = Callable[[float], object]


def sampled(frames: Iterable[Clocked], step: float) -> Iterator[av.VideoFrame]:
    """Yield the frame on screen in the middle of each `step` seconds, as soon as it is known."""
    due, shown = step / 2, None
    for seconds, frame in frames:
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


def clocked(video: Video, sleep: Sleep, dropped: Callable[[], None]) -> Iterator[Clocked]:
    """Yield each frame with its seconds from the first, in real time.

    It raises `TimeoutError` if data comes but no picture does, as when only the sound goes on.
    """
    stream, silence = video.stream, live_source.SILENCE_SECONDS
    clock = StreamClock(1 / float(stream.guessed_rate or FALLBACK_RATE))
    began, backlog, skipped, skipping = None, 0.0, 0, False
    # A camera sets its own pace. Holding back one whose clock is fast would pile up a delay.
    paced = not video.can_reconnect or video.is_recording or video.is_in(*PLAYLIST_FORMATS)
    deadline = time.monotonic() + FIRST_PATIENCE * silence

    def packets() -> Packets:
        for packet in _demuxed(video):
            if packet is not None:
                yield packet
            if time.monotonic() > deadline and video.can_reconnect:
                raise TimeoutError(None, "it sends no pictures")

    for packet, own_time in chain(_with_times(video, packets(), clock), [(None, None)]):
        arrived = time.monotonic()
        if packet is not None:
            skipping = (skipping or backlog > BACKLOG_SECONDS) and not _may_resume(packet, backlog)
        if skipping:
            skipped, backlog = skipped + 1, backlog - clock.frame_seconds
            deadline = arrived + silence
            dropped()
            continue
        frames = []
        with suppress(av.InvalidDataError):  # The picture recovers at the next keyframe.
            frames = video.decode(packet)
        for frame in frames:
            stamp = None if frame.pts is None else float(frame.pts * (stream.time_base or 1))
            began = began or own_time or arrived
            clock.advance(own_time if video.is_raw else stamp, own_time or arrived, skipped)
            skipped = 0
            yield clock.seconds, frame
        now = time.monotonic()
        backlog = max(backlog + now - arrived - clock.frame_seconds, 0)
        lead = clock.seconds * (1 - LEAD_SHARE) - (now - (began or now))
        sleep(max(lead - LEAD_SECONDS, 0) if paced else 0)
        if frames:
            deadline = time.monotonic() + silence


def _demuxed(video: Video) -> Iterator["av.Packet[av.VideoStream] | None"]:
    """Yield the video's packets, and None for whatever else comes, so that time can be checked."""
    while True:
        try:
            for packet in video.container.demux():
                ours = packet.size and packet.stream_index == video.stream.index
                yield packet if ours else None  # type: ignore[misc]
            return
        except BlockingIOError:  # On macOS, a camera says so that it has no new frame yet.
            time.sleep(RETRY_SECONDS)
            yield None


def _with_times(
    video: Video, packets: Packets, clock: StreamClock
) -> Iterator[tuple["av.Packet[av.VideoStream]", float | None]]:
    """Give each packet of a raw camera stream its time of arrival, and any other None.

    The packets that had piled up before the stream was opened are dated back at its measured rate.
    """
    first, rate = _measured(packets) if video.is_raw else ([], None)
    if rate is None:
        for doubt in doubts.about_rate(video):
            log.warning("%s: it comes faster than a camera's pictures; %s.", video.path, doubt)
        yield from ((packet, None) for packet in chain(first, packets))
        return
    now, clock.frame_seconds = time.monotonic(), 1 / rate
    for later, packet in enumerate(first, 1 - len(first)):
        yield packet, now + later / rate
    yield from ((packet, time.monotonic()) for packet in packets)


def _measured(packets: Packets) -> tuple[list["av.Packet[av.VideoStream]"], float | None]:
    """Return the first packets, and their number per second unless they are a recording's."""
    first, last, since = [], time.monotonic(), None
    settled = last + SETTLING_SECONDS
    for packet in packets:
        first.append(packet)
        waited, last = time.monotonic() - last, time.monotonic()
        if since is None and waited > WAITED_SECONDS and last > settled:
            since = len(first), last
        if since and last - since[1] >= MEASURED_SECONDS:
            rate = (len(first) - since[0]) / (last - since[1])
            return first, rate if rate <= FASTEST_CAMERA else None
        if len(first) == MOST_MEASURED:
            break
    return first, None


def _may_resume(packet: "av.Packet[av.VideoStream]", backlog: float) -> bool:
    return packet.is_keyframe and backlog <= BACKLOG_SECONDS
