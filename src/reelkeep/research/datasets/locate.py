"""Matching listed clips to video files, or to the rows of a feature file, by name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.research.datasets.annotations import (
    RANGE,
    VIDEO_SUFFIXES,
    Entry,
    Name,
    Span,
    stem,
    walk,
)
from reelkeep.research.datasets.registry import Dataset

SAME_TIME_SECONDS = 0.01


@dataclass(frozen=True)
class Located:
    """The listed clips that were found. `data` has the annotations' labels and splits.

    `doubled` counts the clips that were found more than once.
    """

    data: DataSet
    missing: tuple[Entry, ...]
    doubled: int


def locate_videos(folder: Path, entries: Sequence[Entry], dataset: Dataset) -> Located:
    """Find each entry's video, at any depth below `folder`.

    Of several copies the largest is taken, since failed downloads are small.
    """
    paths = [path for path in walk(folder, VIDEO_SUFFIXES) if path.exists()]
    names = [dataset.parse_name(stem(path.name)) for path in paths]
    clips, missing, doubled = [], [], 0
    for entry, rows in _matches(entries, names, dataset, whole_videos=True):
        if not rows:
            missing.append(entry)
            continue
        doubled += len(rows) > 1
        row = max(rows, key=lambda row: paths[row].stat().st_size) if rows[1:] else rows[0]
        span = entry.span or dataset.parse_name(entry.video).span
        start, end = span if span and not names[row].span else (None, None)
        clips.append(Clip(paths[row], entry.label, entry.split, start, end))
    return Located(ClipSet(str(folder), tuple(clips)), tuple(missing), doubled)


def locate_rows(data: FeatureSet, entries: Sequence[Entry], dataset: Dataset) -> Located:
    """Find each entry's row by its id: a video's name or path, plus #t=START,END for a range."""
    names = [_row_name(clip, dataset) for clip in data.ids]
    matches = list(_matches(entries, names, dataset, whole_videos=dataset.cut))
    found = [(entry, rows) for entry, rows in matches if rows]
    chosen = replace(
        data.select([rows[0] for _, rows in found]),
        labels=[entry.label for entry, _ in found],
        splits=[entry.split for entry, _ in found],
    )
    # ActivityNet lists some segments twice, so identical rows do not count as doubled.
    doubled = sum(len({data.hashes[row] for row in rows}) > 1 for _, rows in found)
    return Located(chosen, tuple(entry for entry, rows in matches if not rows), doubled)


def _row_name(clip: str, dataset: Dataset) -> Name:
    times = RANGE.search(clip)
    name = dataset.parse_name(stem(RANGE.sub("", clip)))
    return Name(name.video, (float(times[1]), float(times[2]))) if times else name


def _matches(
    entries: Sequence[Entry], names: list[Name], dataset: Dataset, whole_videos: bool
) -> Iterator[tuple[Entry, list[int]]]:
    """Yield each entry with the indices of the names that match it.

    A different time range of the same video never matches. With `whole_videos`, a name without a
    time range may.
    """
    by_video = defaultdict(list)
    for row, name in enumerate(names):
        by_video[name.video].append(row)
    for entry in entries:
        video, span = dataset.parse_name(entry.video)
        rows = by_video.get(video, [])
        if span := entry.span or span:
            whole = [row for row in rows if whole_videos and names[row].span is None]
            rows = [row for row in rows if _same(names[row].span, span)] or whole
        elif not dataset.cut:
            rows = [row for row in rows if names[row].span is None]
        yield entry, rows


def _same(found: Span | None, listed: Span) -> bool:
    return found is not None and all(
        abs(a - b) <= SAME_TIME_SECONDS for a, b in zip(found, listed, strict=True)
    )
