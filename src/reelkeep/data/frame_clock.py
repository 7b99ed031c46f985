"""Turning frame numbers into times."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.core.text import listed
from reelkeep.data.clips import Clip
from reelkeep.video.index import frame_index
from reelkeep.video.reader import reading, without_clock

log = logging.getLogger(__name__)


def tidy(seconds: float) -> float:
    """Round away the error of floats, so that the same time is always the same clip."""
    return round(float(seconds), 6)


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
                "%s: frames are timed as in the videos, at %s a second. If they were counted at "
                "another rate, give --fps.",
                source,
                listed((f"{rate:g}" for rate in rates), 4),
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
