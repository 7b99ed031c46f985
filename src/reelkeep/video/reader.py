"""Sampling a clip by time."""

import logging
import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from av.bitstream import BitStreamFilterContext

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import SettingsError, VideoError
from reelkeep.video import doubts
from reelkeep.video.container import Packets, Video, check_count, check_sample_size, open_video
from reelkeep.video.decode import (
    LOST_FRAMES_TOLERATED,
    FrameRun,
    QuickDecoder,
    decode_frames,
    gather_frames,
    require_intact,
    usable_threads,
)
from reelkeep.video.frame_folder import read_folder
from reelkeep.video.index import ShortcutError, frame_index, index_from, outline, with_times
from reelkeep.video.pictures import is_paged, read_pages
from reelkeep.video.rendering import PLAIN, Rendering, Sample, fitted

log = logging.getLogger(__name__)


def read_frames(
    path: str | os.PathLike[str],
    count: int = 8,
    *,
    start_seconds: float | None = None,
    end_seconds: float | None = None,
) -> Pixels:
    """Read evenly spaced frames of a video file or frame folder, as a player shows them.

    Frame i is the one on screen at (i + 0.5) / count of the clip's duration. A damaged file that
    can be read in part gives frames from that part, and logs a warning. So does a clip that may
    not be what it seems, such as a file with two video streams.

    Args:
        path: A video file, or a folder of pictures.
        count: The number of frames to return.
        start_seconds: The start of the clip, counted from the file's first frame.
        end_seconds: The end of the clip, on the same clock. The default is the end of the file.

    Returns:
        RGB frames as uint8, of shape (count, height, width, 3).

    Raises:
        SettingsError: `count` is not a whole number of at least 1.
        VideoError: The input cannot be read, the frames would be too many or too large, or the time
            range is empty, starts after the video ends, or is given for a folder.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise SettingsError(f"count must be a whole number of at least 1, not {count!r}.")
    check_count(Path(path), count)
    sample = sample_clip(
        Path(path), centres(count), start_seconds, end_seconds, threads=usable_threads()
    )
    for cause in filter(None, [sample.damage, *sample.doubts]):
        log.warning("%s: %s", path, cause)
    return np.stack(sample.frames)


def centres(count: int) -> Floats:
    """Return the midpoints of `count` equal segments of a clip, as fractions from 0 to 1."""
    return (np.arange(count) + 0.5) / count


def sample_clip(
    path: Path,
    positions: Floats,
    start_seconds: float | None,
    end_seconds: float | None,
    rendering: Rendering = PLAIN,
    *,
    threads: int = 1,
) -> Sample:
    """Read the frames at ascending `positions` (0 to 1) of a clip."""
    with reading(path):
        if kind := without_clock(path):
            if start_seconds is not None or end_seconds is not None:
                raise VideoError(path, f"{kind} has no clock, so it takes no time range")
            return (read_folder if path.is_dir() else read_pages)(path, positions, rendering)
        start, end = checked_range(path, start_seconds, end_seconds)
        sample = None
        with open_video(path) as video:
            streams, bits = list(doubts.about_streams(video)), doubts.deep_bits(video)
            with suppress(ShortcutError):
                sample = _sample_intact_file(video, positions, start, end, rendering, threads)
        sample = sample or _sample_any_file(path, positions, start, end, rendering)
        levels = () if rendering.levels else doubts.about_levels(sample.frames, bits)
        return sample.doubted(*streams, *levels)


def without_clock(path: Path) -> str | None:
    """Name the kind of clip, if its frames have no times."""
    return "a frame folder" if path.is_dir() else "an animated picture" if is_paged(path) else None


def checked_range(path: Path, start: float | None, end: float | None) -> tuple[float, float]:
    start, end = start or 0.0, math.inf if end is None else end
    if not 0 <= start < end:
        raise VideoError(path, f"the time range {start:g} to {end:g} s is empty or negative")
    return start, end


def duration_seconds(path: Path) -> float | None:
    """Return the time from the first frame's start to the last one's end, if there is a clock."""
    with reading(path):
        if without_clock(path):
            return None
        with suppress(ShortcutError), open_video(path) as video:
            return outline(video).duration_seconds
        return frame_index(path).duration_seconds


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn errors from FFmpeg and the file system into `VideoError`."""
    try:
        yield
    except av.FFmpegError as error:
        raise VideoError(path, f"cannot be decoded ({error.strerror})") from None
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: OSError) -> VideoError:
    return VideoError(path, (error.strerror or str(error)).lower())


def _sample_intact_file(
    video: Video, positions: Floats, start: float, end: float, rendering: Rendering, threads: int
) -> Sample:
    path, codec = video.path, video.stream.codec_context
    size = fitted(video.shown_width(codec.width), codec.height, rendering.side)
    check_sample_size(path, len(positions), *size)
    index = outline(video)
    require_intact(video, index)
    length = range_length(path, start, end, index.duration_seconds)
    seconds = start + positions * length
    index = with_times(video, index, seconds)
    frames = gather_frames(video, index, index.on_screen(seconds), rendering, threads)
    return Sample(frames, seconds=length).doubted(*doubts.about_times(index, seconds, end))


def _sample_any_file(
    path: Path, positions: Floats, start: float, end: float, rendering: Rendering
) -> Sample:
    index = frame_index(path)
    usable, damaged = index.duration_seconds, index.cut_short
    while True:
        length = range_length(path, start, end, usable)
        numbers = index.on_screen(seconds := start + positions * length)
        decoded = list(decode_frames(path, index, numbers, rendering))
        if decoded[-1].reached >= numbers[-1] - LOST_FRAMES_TOLERATED:
            break
        usable, damaged = float(index.seconds[decoded[-1].reached + 1]), True
    damage = None
    if damaged and end > usable:
        damage = f"cut short or damaged; using its first {usable:.1f} s"
    elif max(each.lag for each in decoded) > LOST_FRAMES_TOLERATED:
        damage = "damaged; earlier frames stand in for some that cannot be decoded"
    sample = Sample([each.picture for each in decoded], damage, length)
    return sample if damage else sample.doubted(*doubts.about_times(index, seconds, end))


def range_length(path: Path, start: float, end: float, usable: float) -> float:
    if start >= usable:
        raise VideoError(path, f"the range starts at {start:g} s; the video ends at {usable:g} s")
    return min(end, usable) - start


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
