"""Testing many time ranges of one file, which is opened and indexed once."""

from collections.abc import Sequence
from pathlib import Path

import av
from av.bitstream import BitStreamFilterContext

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.video import doubts
from reelkeep.video.container import Video, open_video
from reelkeep.video.index import frame_index
from reelkeep.video.quick import FrameRun, QuickDecoder, require_intact
from reelkeep.video.reader import checked_range, range_length, reading
from reelkeep.video.rendering import Rendering
from reelkeep.video.seek import ShortcutError, packets_from

# These filters follow the chain of lengths in each packet, which overwritten bytes break.
FRAMING_FILTERS = {"h264": "h264_mp4toannexb", "hevc": "hevc_mp4toannexb"}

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
            index = frame_index(path, video)
            require_intact(video, index)
            _require_sound_framing(video, int(index.stamps[0]))
            decoder, streams = QuickDecoder(video, index, rendering), [*doubts.about_streams(video)]

            def survey(given: Range) -> tuple[str, ...] | None:
                try:
                    start, end = checked_range(path, *given)
                    length = range_length(path, start, end, index.duration_seconds)
                except VideoError:
                    return None
                seconds = start + positions * length
                keys = sorted(set(map(index.keyframe_before, index.on_screen(seconds[[0, -1]]))))
                frames = [each for key in keys for each in decoder.pictures(FrameRun(key, [key]))]
                if not rendering.levels and any(doubts.about_levels(frames * 2, 0)):
                    return None  # So few frames cannot tell whether the whole range is dark.
                return *doubts.about_times(index, seconds, end), *streams

            return list(map(survey, ranges))
    except (ShortcutError, VideoError):
        return [None] * len(ranges)


def _require_sound_framing(video: Video, first_stamp: int) -> None:
    name = FRAMING_FILTERS.get(video.stream.codec_context.codec.canonical_name)
    if not name or not video.is_in("mov", "matroska") or doubts.deep_bits(video):
        raise ShortcutError
    try:
        framing = BitStreamFilterContext(name, video.stream)
        for packet in packets_from(video, first_stamp):
            content = bytes(packet)
            # Neither codec allows three zero bytes in a row, except in a length.
            if packet.is_corrupt or bytes(8) in content:
                raise ShortcutError
            framing.filter(av.Packet(content))  # The filter empties the packet that it is given.
    except av.FFmpegError:
        raise ShortcutError from None
