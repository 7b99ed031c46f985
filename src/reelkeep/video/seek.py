"""Seeking, with a check of where the seek landed."""

from itertools import chain

import av

from reelkeep.video.container import Packets, Video

INDEXED_FORMATS = ("mov", "matroska", "avi")
# Seeks go by decoding time, which runs ahead, so the keyframe found may be shown too late.
EARLIER_BY_SECONDS = (0, 0.25, 2, 16)


class DoubtError(Exception):
    """A shortcut met something unexpected, so the file must be read the long way."""


def packets_from(video: Video, stamp: int) -> Packets:
    """The packets from a keyframe that is shown at `stamp` or before. Resets the decoder."""
    for seconds in EARLIER_BY_SECONDS:
        try:
            aim = stamp - round(seconds / float(video.stream.time_base or 1))
            video.container.seek(aim, stream=video.stream)
        except (av.FFmpegError, OverflowError):
            break
        packets = video.packets()
        first = next(packets, None)
        if first is not None and first.is_keyframe and first.pts is not None and first.pts <= stamp:
            return chain([first], packets)
    raise DoubtError
