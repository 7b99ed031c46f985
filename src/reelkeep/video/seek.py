"""Seeking, with a check of where the seek landed."""

from itertools import chain, islice

import av

from reelkeep.video.container import Packets, Video

# Seeks go by decoding time, which runs ahead of display time, so the keyframe found may be shown
# too late. The seek is then tried again, this much earlier.
EARLIER_BY_SECONDS = (0, 0.25, 2, 16)


class ShortcutError(Exception):
    """The fast path met something unexpected, so the caller must fall back to the slow one."""


def packets_from(video: Video, stamp: int) -> Packets:
    """Return the packets from a keyframe shown at or before `stamp`, and reset the decoder."""
    if video.held:
        starts = [i for i, packet in enumerate(video.held) if _starts_by(packet, stamp)]
        if not starts:
            raise ShortcutError
        video.stream.codec_context.flush_buffers()
        return islice(video.held, starts[-1], None)
    for seconds in EARLIER_BY_SECONDS:
        try:
            aim = stamp - round(seconds / float(video.stream.time_base or 1))
            video.container.seek(aim, stream=video.stream)
        except (av.FFmpegError, OverflowError):
            break
        packets = video.packets()
        first = next(packets, None)
        if first is not None and _starts_by(first, stamp):
            return chain([first], packets)
    raise ShortcutError


def _starts_by(packet: "av.Packet[av.VideoStream]", stamp: int) -> bool:
    return packet.is_keyframe and packet.pts is not None and packet.pts <= stamp
