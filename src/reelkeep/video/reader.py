"""Sampling a clip by time."""

import logging
import math
import os
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import SettingsError, VideoError
from reelkeep.video.decode import decode_frames
from reelkeep.video.frame_folder import read_folder
from reelkeep.video.index import frame_index

log = logging.getLogger(__name__)

# Undamaged streams may lose a frame or two at their end to placeholders and decoder delay.
LOST_FRAMES_TOLERATED = 2


@dataclass(frozen=True)
class Sample:
    """`damage` says what is wrong with a clip that could be read only in part."""

    frames: list[Pixels]
    damage: str | None = None


def read_frames(
    path: str | os.PathLike[str],
    count: int = 8,
    *,
    start_seconds: float | None = None,
    end_seconds: float | None = None,
) -> Pixels:
    """Read `count` frames of a video file or frame folder, as a player shows them.

    Frame i is the one on screen at (i + 0.5) / count of the clip's duration. A time range counts
    from the first frame. Returns uint8 RGB of shape (count, height, width, 3).
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise SettingsError(f"count must be a whole number of at least 1, not {count!r}.")
    sample = sample_clip(Path(path), centres(count), start_seconds, end_seconds)
    if sample.damage:
        log.warning("%s: %s", path, sample.damage)
    return np.stack(sample.frames)


def centres(count: int) -> Floats:
    """The middles of `count` equal segments of a clip, from 0 to 1."""
    return (np.arange(count) + 0.5) / count


def sample_clip(
    path: Path, positions: Floats, start_seconds: float | None, end_seconds: float | None
) -> Sample:
    """The frames at ascending `positions` (0 to 1) of a clip."""
    try:
        if not path.is_dir():
            return _sample_file(path, positions, start_seconds, end_seconds)
        if start_seconds is not None or end_seconds is not None:
            raise VideoError(path, "a frame folder has no clock, so it takes no time range")
        return Sample(read_folder(path, positions))
    except av.FFmpegError as error:
        raise VideoError(path, f"cannot be decoded ({error.strerror})") from None
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: OSError) -> VideoError:
    return VideoError(path, (error.strerror or str(error)).lower())


def _sample_file(path: Path, positions: Floats, start: float | None, end: float | None) -> Sample:
    start, end = start or 0.0, math.inf if end is None else end
    if not 0 <= start < end:
        raise VideoError(path, f"the time range {start:g} to {end:g} s is empty or negative")
    index = frame_index(path)
    usable, damaged = index.duration_seconds, index.cut_short
    while True:
        if start >= usable:
            raise VideoError(
                path, f"the range starts at {start:g} s; the video ends at {usable:g} s"
            )
        numbers = index.on_screen(start + positions * (min(end, usable) - start))
        frames, reached, lag = decode_frames(path, index, numbers)
        if reached >= numbers[-1] - LOST_FRAMES_TOLERATED:
            break
        usable, damaged = float(index.seconds[reached + 1]), True
    if damaged and end > usable:
        return Sample(frames, f"cut short or damaged; using its first {usable:.1f} s")
    # A stream that is read by position may repeat a frame on purpose.
    if lag > LOST_FRAMES_TOLERATED and not index.by_position:
        return Sample(frames, "damaged; earlier frames stand in for some that cannot be decoded")
    return Sample(frames)
