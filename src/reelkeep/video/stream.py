"""Frames of a recording of any length, one at a time."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video.container import open_video
from reelkeep.video.decode import LOST_FRAMES_TOLERATED, decode_frames
from reelkeep.video.index import frame_index
from reelkeep.video.outline import outline, with_times
from reelkeep.video.quick import QuickDecoder, plan_runs, require_sound
from reelkeep.video.reader import reading
from reelkeep.video.seek import DoubtError

# A long file is indexed for this many times at once.
TIMES_AT_ONCE = 1024


def stream_frames(path: Path, seconds: Floats, side: int | None = None) -> Iterator[Pixels]:
    """The frame on screen at each of the ascending `seconds`, counted from the first frame.

    Ends early where the video does. The file stays open until the iterator ends or is closed.
    `side` is as in `sample_clip`.
    """
    seconds = np.asarray(seconds, np.float64)
    if not (np.diff(seconds, prepend=0) >= 0).all():
        raise VideoError(path, "the times to read must ascend from 0 or later")
    with reading(path):
        if path.is_dir():
            raise VideoError(path, "a frame folder has no clock; give a video file")
        done = 0
        with suppress(DoubtError):
            for picture in _stream_sound_file(path, seconds, side):
                yield picture
                done += 1
            return
        yield from _stream_any_file(path, seconds[done:], side)


def _stream_sound_file(path: Path, seconds: Floats, side: int | None) -> Iterator[Pixels]:
    with open_video(path) as video:
        ends = outline(video)
        require_sound(video, ends)
        seconds = seconds[seconds < ends.duration_seconds]
        decoder = QuickDecoder(video, ends, side)
        for start in range(0, len(seconds), TIMES_AT_ONCE):
            times = seconds[start : start + TIMES_AT_ONCE]
            decoder.index = index = with_times(video, ends, times)
            for run in plan_runs(index, index.on_screen(times)):
                yield from decoder.pictures(run)


def _stream_any_file(path: Path, seconds: Floats, side: int | None) -> Iterator[Pixels]:
    index = frame_index(path)
    numbers = index.on_screen(seconds[seconds < index.duration_seconds])
    for number, decoded in zip(numbers, decode_frames(path, index, numbers, side), strict=True):
        if decoded.reached < number - LOST_FRAMES_TOLERATED:
            return
        yield decoded.picture
