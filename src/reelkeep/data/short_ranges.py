"""Finding the time ranges that are shorter than one frame of their video."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from reelkeep.core.errors import VideoError
from reelkeep.core.parallel import ordered_map
from reelkeep.data.clips import Clip
from reelkeep.video.container import open_video
from reelkeep.video.index import FrameIndex, declared_seconds, frame_index
from reelkeep.video.outline import HEADER_ERROR_SECONDS, outline
from reelkeep.video.reader import reading, without_clock
from reelkeep.video.seek import ShortcutError

LONGEST_FRAME_SECONDS = 2  # A video is not indexed for a range that has more of it than this.
ROUNDING_SECONDS = 0.001  # Tools write times in whole milliseconds.


def shorter_than_a_frame(clips: Sequence[Clip]) -> set[int]:
    """Return the rows of such clips, counting only the part of a range that lies in its video.

    A range that ends before it starts, or starts after its video ends, is another fault.
    """
    ranges: dict[Path, dict[int, tuple[float, float]]] = defaultdict(dict)
    for row, clip in enumerate(clips):
        start = clip.start_seconds or 0
        end = math.inf if clip.end_seconds is None else clip.end_seconds
        if not clip.fault and start <= end and (start or end <= LONGEST_FRAME_SECONDS):
            ranges[clip.path][row] = start, end
    found = ordered_map(lambda path: _short_rows(path, ranges[path]), list(ranges))
    return {row for rows in found for row in rows}


def frame_seconds(path: Path) -> float | None:
    """Return how long a video usually shows a frame, if it can be read and has a clock."""
    return _usual_frame_seconds(index) if (index := _index(path)) else None


def _short_rows(path: Path, ranges: dict[int, tuple[float, float]]) -> list[int]:
    brief = any(end - start <= LONGEST_FRAME_SECONDS for start, end in ranges.values())
    if not brief and _lasts_well_past(path, max(start for start, _ in ranges.values())):
        return []
    if not (index := _index(path)):
        return []
    duration = index.duration_seconds
    shortest = min(_usual_frame_seconds(index), LONGEST_FRAME_SECONDS) - ROUNDING_SECONDS
    return [
        row
        for row, (start, end) in ranges.items()
        if (min(end, duration) if start < duration else end) - start < shortest
    ]


def _lasts_well_past(path: Path, seconds: float) -> bool:
    """Ask only the header, which spares most videos of a long list from being indexed."""
    with suppress(VideoError), reading(path):
        if without_clock(path):
            return False
        with open_video(path) as video:
            # Some headers count from zero, and not from the first frame.
            first = float((video.stream.start_time or 0) * (video.stream.time_base or 0))
            left = (declared_seconds(video) or 0) - max(first, 0) - seconds
        return left > LONGEST_FRAME_SECONDS + HEADER_ERROR_SECONDS
    return False


def _index(path: Path) -> FrameIndex | None:
    with suppress(VideoError), reading(path):
        if without_clock(path):
            return None
        with suppress(ShortcutError), open_video(path) as video:
            return outline(video)
        return frame_index(path)
    return None


def _usual_frame_seconds(index: FrameIndex) -> float:
    return float(np.median(np.diff(index.seconds, append=index.duration_seconds)))
