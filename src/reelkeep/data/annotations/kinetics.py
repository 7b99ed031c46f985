"""Kinetics' CSV files, and the names that its videos go by."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av

from reelkeep.core.errors import DataError, VideoError
from reelkeep.core.parallel import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.data.annotations.files import REMEDY, Files
from reelkeep.data.annotations.listing import Entry, Listing, labels_of
from reelkeep.data.annotations.names import Name
from reelkeep.data.clips import Clip, ClipSet, class_name
from reelkeep.data.tables import read_table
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
    """ID, or ID_000010_000020 for seconds 10 to 20."""
    cut = CUT_NAME.fullmatch(name)
    return Name(cut[1], (float(cut[2]), float(cut[3]))) if cut else Name(name)


def settle_ranges(clips: ClipSet, progress: Progress) -> ClipSet:
    """A file named only by its ID may be the whole video or the cut. Its length tells which."""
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
    header = [cell.lower() for cell in rows[0].cells] if rows else []
    if len(rows) < 2 or not set(COLUMNS) <= set(header):
        raise DataError(f"{path}: no clips under the header {','.join(COLUMNS)}. {REMEDY}")
    places = [header.index(column) for column in COLUMNS]
    for line, cells in rows[1:]:
        label, video, start, end = (cells[i] if i < len(cells) else "" for i in places)
        times = all(re.fullmatch(r"\d+(\.0+)?", time) for time in (start, end))
        # A spreadsheet turns an ID that starts with a minus into #NAME?.
        if not (label and times and re.fullmatch(r"[\w-]+", video)):
            raise DataError(
                f"{path}, line {line}: {','.join(cells)[:80]!r} is not a label, a YouTube ID and "
                f"two times in whole seconds. {REMEDY}"
            )
        yield Entry(video, class_name(label), split, (float(start), float(end)))
