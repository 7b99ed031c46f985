"""Checking many time ranges of one file at once, without decoding most of it."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import av
from av.bitstream import BitStreamFilterContext

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video import doubts
from reelkeep.video.container import Packets, Video, open_video
from reelkeep.video.decode import FrameRun, QuickDecoder, require_intact
from reelkeep.video.index import ShortcutError, index_from
from reelkeep.video.reader import checked_range, range_length, reading
from reelkeep.video.rendering import Rendering

# These filters follow the chain of lengths in each packet, which overwritten bytes break.
FRAMING_FILTERS = {"h264": "h264_mp4toannexb", "hevc": "hevc_mp4toannexb"}
# Threads that read packets at the same time would hand each other the GIL at every packet.
_READING_PACKETS = threading.Lock()

Range = tuple[float | None, float | None]


def survey_ranges(
    path: Path, ranges: Sequence[Range], positions: Floats, rendering: Rendering
) -> list[tuple[str, ...] | None]:
    """Return the doubts about each range that is sound, and None for one that must be sampled.

    Sampling ranges that lie close together would decode most of the file. Instead, the framing of
    every packet is tested, and only the keyframes at each range's ends are decoded.
    """
    try:
        with reading(path), open_video(path) as video:
            with _READING_PACKETS:
                index = index_from(video, _with_sound_framing(video))
            require_intact(video, index)
            decoder, streams = QuickDecoder(video, index, rendering), [*doubts.about_streams(video)]

            @lru_cache(maxsize=2)  # One range often starts where the last one ended.
            def keyframe(key: int) -> Pixels:
                (picture,) = decoder.pictures(FrameRun(key, [key]))
                return picture

            def survey(given: Range) -> tuple[str, ...] | None:
                try:
                    start, end = checked_range(path, *given)
                    length = range_length(path, start, end, index.duration_seconds)
                except VideoError:
                    return None
                seconds = start + positions * length
                keys = sorted(set(map(index.keyframe_before, index.on_screen(seconds[[0, -1]]))))
                frames = list(map(keyframe, keys))
                if not rendering.levels and any(doubts.about_levels(frames * 2, 0)):
                    return None  # So few frames cannot tell whether the whole range is dark.
                return *doubts.about_times(index, seconds, end), *streams

            return list(map(survey, ranges))
    except (ShortcutError, VideoError):
        return [None] * len(ranges)


def _with_sound_framing(video: Video) -> Packets:
    name = FRAMING_FILTERS.get(video.stream.codec_context.codec.canonical_name)
    if not name or not video.is_in("mov", "matroska") or doubts.deep_bits(video):
        raise ShortcutError
    try:
        framing = BitStreamFilterContext(name, video.stream)
        for packet in video.packets():
            content = bytes(packet)
            # Neither codec allows three zero bytes in a row, except in a length.
            if packet.is_corrupt or bytes(8) in content:
                raise ShortcutError
            framing.filter(av.Packet(content))  # The filter empties the packet that it is given.
            yield packet
    except av.FFmpegError:
        raise ShortcutError from None
