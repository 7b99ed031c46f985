"""Time ranges: turning frame numbers into times, and finding ranges shorter than a frame."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import Option, Remedy, VideoError
from reelkeep.core.machine import ordered_map
from reelkeep.core.text import listed
from reelkeep.data.clips import Clip
from reelkeep.video.container import open_video
from reelkeep.video.index import (
    HEADER_ERROR_SECONDS,
    FrameIndex,
    ShortcutError,
    declared_seconds,
    frame_index,
    outline,
)
from reelkeep.video.reader import reading, without_clock

log = logging.getLogger(__name__)

LONGEST_FRAME_SECONDS = 2  # A video is not indexed for a range that has more of it than this.
ROUNDING_SECONDS = 0.001  # Tools write times in whole milliseconds.


class FrameClock:
    """Times frames at the rate `fps`, or else as each video does. They are counted from 0."""

    def __init__(self, fps: float | None) -> None:
        self._fps = fps
        self._edges: dict[Path, Floats | str] = {}
        self._overrun: dict[Path, int] = {}

    def cut(self, clip: Clip, first: int | None, last: int | None) -> Clip:
        """Limit a clip to the frames from `first` to `last`, both included."""
        if (lowest := min(first or 0, last or 0)) < 0:
            raise ValueError(f"a frame of {clip.label!r} has a negative number, {lowest}; mend it")
        if first is not None and last is not None and last < first:
            raise ValueError(f"the last frame, {last}, is before the first, {first}")
        if clip.fault or (first is None and last is None):
            return clip
        if not self._fps:
            if isinstance(edges := self._frame_edges(clip.path), str):
                return replace(clip, fault=edges)
            count = len(edges) - 1
            if (first or 0) >= count:
                return replace(clip, fault=f"it has {count} frames, and so no frame {first}")
            if (last or 0) > count:
                self._overrun.setdefault(clip.path, count)
        return replace(
            clip,
            start_seconds=clip.start_seconds if first is None else self._start(clip.path, first),
            end_seconds=clip.end_seconds if last is None else self._start(clip.path, last + 1),
        )

    def report(self, source: Path) -> None:
        """Say which frame rates were taken from the videos."""
        found = [edges for edges in self._edges.values() if not isinstance(edges, str)]
        if rates := sorted({round((len(edges) - 1) / edges[-1], 2) for edges in found}):
            log.info(
                "%s: frames are timed as in the videos, at %s a second. %s",
                source,
                listed((f"{rate:g}" for rate in rates), 4),
                Remedy("If they were counted at another rate, give {}.", Option("fps")),
            )
        if self._overrun:
            path, count = next(iter(self._overrun.items()))
            log.warning(
                "%s: a range runs past the end of %s, which has %d frames.", source, path, count
            )

    def _start(self, path: Path, frame: int) -> float:
        if self._fps:
            return tidy(frame / self._fps)
        edges = self._edges[path]
        return tidy(float(edges[min(frame, len(edges) - 1)]))

    def _frame_edges(self, path: Path) -> Floats | str:
        """Return when each frame starts and the last one ends, or else why that is not known."""
        if path not in self._edges:
            try:
                with reading(path):
                    if kind := without_clock(path):
                        raise VideoError(path, f"{kind} cannot be cut; give a video file")
                    index = frame_index(path)
                self._edges[path] = np.append(index.seconds, index.duration_seconds)
            except VideoError as error:
                self._edges[path] = error.problem.cause
        return self._edges[path]


def tidy(seconds: float) -> float:
    """Round away the error of floats, so that the same time is always the same clip."""
    return round(float(seconds), 6)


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
