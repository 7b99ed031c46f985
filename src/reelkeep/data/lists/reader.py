"""Reading list files: one clip per row, as path,label[,split,start,end] or as a header says."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.text import counted
from reelkeep.data.clips import Clip, class_name
from reelkeep.data.folders import is_clutter
from reelkeep.data.lists.columns import find_layout
from reelkeep.data.lists.headers import FRAME_COLUMNS
from reelkeep.data.lists.paths import ListPaths
from reelkeep.data.lists.rows import list_rows
from reelkeep.data.lists.tables import CONTROL, doubtful_marks, seconds
from reelkeep.data.ranges import FrameClock, shorter_than_a_frame
from reelkeep.data.splits import split_in

log = logging.getLogger(__name__)

MOST_ERRORS_SHOWN = 20
SPAN_IN_LABEL = re.compile(r"(?<!\d)\d+[.:]\d+[\s,-]+\d+[.:]\d+|\s\d+\s+\d+\s*;")
STRUCTURE = re.compile(r"""\[?\s*\{\s*["'][^"']*["']\s*:""")
TOO_SHORT = "the range is shorter than one frame of its video; give its start and end in seconds"
FRAME_NUMBER = re.compile(r"(\d{1,12})([.,]0)?", re.ASCII)


def read_list(
    path: Path, partly_labelled: bool = False, videos: Path | None = None, fps: float | None = None
) -> list[Clip]:
    """Paths are relative to `videos`, or to the list's folder. One error names all faulty rows."""
    paths, clock = ListPaths(videos or path.parent), FrameClock(fps)
    rows, delimiter = list_rows(path, paths)
    layout = find_layout(path, rows, paths)
    columns, width = layout.columns, layout.width
    times = [columns[name] for name in ("start", "end") if name in columns]
    doubtful = doubtful_marks((r.cell(at) for r in layout.rows for at in times), delimiter == ";")
    clips, errors, clutter = [], [], []
    for row in layout.rows:
        try:
            if extra := next(filter(None, row.cells[width:]), None):
                raise ValueError(
                    f"more than {counted(width, 'value')} ({extra[:40]!r}); put quotes round any "
                    f"that has {'a space' if delimiter == ' ' else repr(delimiter)} in it"
                )
            cells = {name: row.cell(at) for name, at in columns.items()}
            # With spaces as the delimiter, an empty cell cannot be seen.
            spaced = delimiter == " " and len(times) == 2 and len(row.cells) <= max(times)
            if spaced and (lone := row.cell(min(times))):
                raise ValueError(f"{lone!r} may be the start or end; give both")
            clip = _clip(paths, cells, doubtful)
            if "start_frame" in cells or "end_frame" in cells:
                clip = clock.cut(clip, *(_frame(cells.get(name, "")) for name in FRAME_COLUMNS))
        except ValueError as error:
            errors.append((row.line, str(error)))
            continue
        if is_clutter(clip.path):
            clutter.append(row.line)
        else:
            clips.append((row.line, clip))
    for name in () if partly_labelled else ("label", "split"):
        if any(getattr(clip, name) for _, clip in clips):
            missing = (line for line, clip in clips if not getattr(clip, name))
            cause = f"no {name}, though other rows have one; add it, or remove the row"
            errors += [(line, cause) for line in missing]
    if errors:
        raise _faulty_rows(path, errors)
    if fps and not FRAME_COLUMNS.keys() & columns:
        raise DataError(
            "it lacks the columns start_frame and end_frame.",
            Remedy("{} is for those, so leave it out.", Option("fps")),
            input=path,
        )
    clock.report(path)
    if timed := next((row for row in clips if SPAN_IN_LABEL.search(row[1].label)), None):
        log.warning(
            "%s, line %d: the label %r seems to hold times, but is taken for a class's name. Give "
            "each range a row of its own, with the columns start and end.",
            path,
            timed[0],
            timed[1].label[:60],
        )
    if clutter:
        left_out = counted(len(clutter), "hidden file")
        log.warning("%s: left out %s, the first on line %d.", path, left_out, clutter[0])
    if "group" in columns and (without := [line for line, clip in clips if not clip.group]):
        count = counted(len(without), "row")
        log.warning("%s: no group in %s, the first on line %d.", path, count, without[0])
    return _with_short_ranges_marked(path, clips)


def _with_short_ranges_marked(path: Path, rows: list[tuple[int, Clip]]) -> list[Clip]:
    """A range shorter than a frame is unusable. If most are, the times are not seconds at all."""
    clips = [clip for _, clip in rows]
    short = shorter_than_a_frame(clips)
    ends = [clip.end_seconds for clip in clips if clip.end_seconds is not None and not clip.fault]
    closed = [row for row in short if clips[row].end_seconds is not None]
    if len(closed) > len(ends) / 2 and max(ends) < 1:
        line, clip = rows[min(closed)]
        raise DataError(
            f"the range from {clip.start_seconds or 0:g} to {clip.end_seconds:g} s is shorter "
            "than a frame.",
            "A spreadsheet stores times as fractions of a day: format the cells as hh:mm:ss.000, "
            "or multiply them by 86400, and save it again.",
            input=f"{path}, line {line}",
        )
    return [replace(c, fault=TOO_SHORT) if row in short else c for row, c in enumerate(clips)]


def _clip(paths: ListPaths, cells: dict[str, str], doubtful: str) -> Clip:
    text, label, split = cells["path"], cells.get("label", ""), cells.get("split", "")
    if not text:
        raise ValueError("no path; add it, or remove the row")
    for value in text, label, (group := cells.get("group", "")):
        if CONTROL.search(value):
            raise ValueError(
                f"{value[:60]!r} holds a line break or control character; remove it, or close "
                "the quote before it"
            )
    if STRUCTURE.match(label):
        raise ValueError(
            f"the label {label[:40]!r} is JSON, as in the CSV of Label Studio or VIA; write only "
            "the class's name, or export Label Studio's JSON"
        )
    if split and not split_in(split):
        raise ValueError(f"the split is {split!r}, not train, val or test")
    fault = paths.fault(text)
    return Clip(
        path=Path(text) if fault else paths.locate(text),
        label=class_name(label),
        split=split_in(split),
        start_seconds=seconds(cells.get("start", ""), doubtful),
        end_seconds=seconds(cells.get("end", ""), doubtful),
        fault=fault,
        group=class_name(group),
    )


def _frame(text: str) -> int | None:
    if not text:
        return None
    if not (number := FRAME_NUMBER.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a frame number; write digits only, counted from 0")
    return int(number[1])


def _faulty_rows(path: Path, errors: list[tuple[int, str]]) -> DataError:
    lines = [f"{path}, line {line}: {cause}" for line, cause in sorted(errors)[:MOST_ERRORS_SHOWN]]
    if len(errors) > MOST_ERRORS_SHOWN:
        lines.append(f"and {len(errors) - MOST_ERRORS_SHOWN} more")
    return DataError("\n".join(["A list's rows are path,label[,split,start,end].", *lines]))
