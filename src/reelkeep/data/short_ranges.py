"""Finding the time ranges that are shorter than one frame of their video."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from reelkeep.core.errors import VideoError
from reelkeep.core.parallel import ordered_map
from reelkeep.data.clips import Clip
from reelkeep.video.container import open_video
from reelkeep.video.index import frame_index
from reelkeep.video.outline import outline
from reelkeep.video.reader import reading, without_clock
from reelkeep.video.seek import ShortcutError

LONGEST_FRAME_SECONDS = 2  # A video is not opened for a range that is longer than this.
ROUNDING_SECONDS = 0.001  # Tools write times in whole milliseconds.


def shorter_than_a_frame(clips: Sequence[Clip]) -> set[int]:
    """Return the rows of such clips. A range that ends before it starts is another fault."""
    lengths = {
        row: length
        for row, clip in enumerate(clips)
        if clip.end_seconds is not None and not clip.fault
        if 0 <= (length := clip.end_seconds - (clip.start_seconds or 0)) <= LONGEST_FRAME_SECONDS
    }
    paths = list({clips[row].path for row in lengths})
    frames = dict(zip(paths, ordered_map(frame_seconds, paths), strict=True))
    return {
        row
        for row, length in lengths.items()
        if length < (frames[clips[row].path] or 0) - ROUNDING_SECONDS
    }


def frame_seconds(path: Path) -> float | None:
    """Return how long a video usually shows a frame, if it can be read and has a clock."""
    with suppress(VideoError), reading(path):
        if without_clock(path):
            return None
        try:
            with open_video(path) as video:
                index = outline(video)
        except ShortcutError:
            index = frame_index(path)
        return float(np.median(np.diff(index.seconds, append=index.duration_seconds)))
    return None
