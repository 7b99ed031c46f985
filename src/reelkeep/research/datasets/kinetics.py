"""Kinetics' CSV files, and the file names of its videos."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av

from reelkeep.core.errors import DataError, VideoError
from reelkeep.core.machine import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.data.clips import Clip, ClipSet, class_name
from reelkeep.data.lists.headers import bare_title
from reelkeep.data.lists.tables import CONTROL, SAMPLE_LINES, read_table, seconds
from reelkeep.research.datasets.annotations import (
    REMEDY,
    Entry,
    Files,
    Listing,
    Name,
    Span,
    labels_of,
)
from reelkeep.video.index import frame_index

PATTERNS = {"train": r"(.*[-_])?train\.csv", "test": r"(.*[-_])?val(idate|idation)?\.csv"}
USUAL_NAMES = {"train": "train.csv", "test": "val.csv"}
COLUMNS = ("label", "youtube_id", "time_start", "time_end")
CUT_NAME = re.compile(r"([\w-]{11})_(\d+)_(\d+)")
# Cuts at key frames leave a clip somewhat longer than its annotation.
LONGEST_CUT = 1.5


def read(files: Files) -> Listing | None:
    lists = {split: path for split, name in PATTERNS.items() if (path := files.one(name))}
    entries = [entry for split, path in lists.items() for entry in _entries(path, split)]
    absent = {split: name for split, name in USUAL_NAMES.items() if split not in lists}
    if not lists:
        return None
    return Listing(tuple(lists.values()), labels_of(entries), tuple(entries), absent)


def parse_name(name: str) -> Name:
    """Parse a name of the form ID, or ID_000010_000020 for seconds 10 to 20."""
    cut = CUT_NAME.fullmatch(name)
    return Name(cut[1], (float(cut[2]), float(cut[3]))) if cut else Name(name)


def settle_ranges(clips: ClipSet, progress: Progress) -> ClipSet:
    """Drop the time range of each clip whose file is already trimmed to it.

    A file named only by its ID may be the whole video or the trimmed clip. Its length tells which.
    """
    settled = []
    with progress.stage("Measuring videos", len(clips)) as advance:
        for clip in ordered_map(_settled, clips.clips):
            settled.append(clip)
            advance()
    return replace(clips, clips=tuple(settled))


def _settled(clip: Clip) -> Clip:
    if clip.start_seconds is None or clip.end_seconds is None:
        return clip
    try:
        seconds = frame_index(clip.path).duration_seconds
    except (VideoError, av.FFmpegError, OSError):
        return clip  # The cause is given when the clip is read.
    if seconds > LONGEST_CUT * (clip.end_seconds - clip.start_seconds):
        return clip
    return replace(clip, start_seconds=None, end_seconds=None)


def _entries(path: Path, split: str) -> Iterator[Entry]:
    rows = read_table(path)
    headers = (_places(row.cells) for row in rows[:-1][:SAMPLE_LINES])
    at, places = next(((at, places) for at, places in enumerate(headers) if places), (0, []))
    if not places:
        raise DataError(f"no clips under the header {','.join(COLUMNS)}.", REMEDY, input=path)
    for row in rows[at + 1 :]:
        label, video, *times = map(row.cell, places)
        span = _whole_seconds(times)
        # A spreadsheet turns an ID that starts with a minus into #NAME?.
        if CONTROL.search(label) or not (label and span and re.fullmatch(r"[\w-]+", video)):
            raise DataError(
                f"{path}, line {row.line}: {','.join(row.cells)[:80]!r} is not a label, a YouTube "
                "ID and two times in whole seconds.",
                REMEDY,
            )
        yield Entry(video, class_name(label), split, span)


def _places(titles: list[str]) -> list[int]:
    """Return the index of each of COLUMNS, or an empty list if one is missing."""
    words, wanted = list(map(bare_title, titles)), list(map(bare_title, COLUMNS))
    return [words.index(word) for word in wanted] if set(wanted) <= set(words) else []


def _whole_seconds(times: list[str]) -> Span | None:
    try:
        start, end = (seconds(time, doubtful=",.") for time in times)
    except ValueError:
        return None
    return None if start is None or end is None or start % 1 or end % 1 else (start, end)
