"""Finding which column of a list holds what, by its header or else by its values."""

import logging
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from reelkeep.core.errors import DataError
from reelkeep.data.clips import SPLIT_NAMES
from reelkeep.data.lists.headers import (
    CLIP_ID,
    FRAME_COLUMNS,
    GROUP,
    SPELLINGS,
    bare_title,
    named_columns,
    title_words,
)
from reelkeep.data.lists.paths import ListPaths, has_video_ending
from reelkeep.data.lists.rows import MOST_CELLS_TRIED
from reelkeep.data.lists.tables import SAMPLE_LINES, Row, is_time, seconds
from reelkeep.data.splits import splits_among

log = logging.getLogger(__name__)

USUAL_ORDER = {name: at for at, name in enumerate(SPELLINGS)}
MOST_SPLIT_NAMES = 50
TIME_HINTS = {"start": {"start", "begin", "onset"}, "end": {"end", "stop", "offset"}}
TIME_PAIRS = ("in", "out"), ("inpoint", "outpoint"), ("t0", "t1"), ("t1", "t2")
LENGTH_HINTS = {"duration", "length", "dur"}
COUNT_HINTS = {"frames", "nframes", "count"}
MOMENT_HINTS = {"time", "times", "timestamp", "timecode", "frame", "seconds", "sec", "ms", "range"}
NO_LABEL_HINTS = LENGTH_HINTS | {"id", "index", "note", "notes", "comment", "date", "size", "fps"}


@dataclass(frozen=True)
class Layout:
    """Each column's index, the most cells that a row may have, and the rows that hold clips."""

    columns: dict[str, int]
    width: int
    rows: list[Row]


def find_layout(path: Path, rows: list[Row], paths: ListPaths) -> Layout:
    rows = _with_row_numbers(rows, paths)
    first = _first_clip(rows[:SAMPLE_LINES], paths)
    place = 0 if first is None else _path_column(rows[first : first + SAMPLE_LINES], paths)
    at = _header_row(rows[:SAMPLE_LINES], first, place)
    if at is None and first:
        first, at = _below_headings(path, rows[: first + SAMPLE_LINES], first, place)
    if at is None:
        body = rows[first or 0 :]
        if first is None and body:
            _refuse_header_without_paths(path, body[0])
        if _counts_frames(body, place, paths):
            return Layout({"path": 0, "label": 2}, 3, body)
        columns = _by_content(path, body, place)
        return Layout(columns, max(columns.values()) + 1, body)
    header = rows[at]
    # Concatenated lists repeat their header.
    body = [row for row in rows[at + 1 :] if row.cells != header.cells]
    width = max(at for at, title in enumerate(header.cells) if title) + 1
    return Layout(_by_title(path, header, body, place), width, body)


def _refuse_header_without_paths(path: Path, top: Row) -> None:
    ids = [title for title in top.cells if CLIP_ID.fullmatch(bare_title(title))]
    if len(named_columns(top.cells)) + len(ids) > 1:
        raise DataError(
            "no column of this header is the path, so it names no video.",
            "Add a column 'path' with each video's file name, and call the class 'label'.",
            input=f"{path}, line {top.line}",
        )


def _counts_frames(rows: list[Row], place: int, paths: ListPaths) -> bool:
    """Recognise `folder count label`, by counts that are close to those of the pictures."""
    sample = rows[:SAMPLE_LINES]
    if place or not all(row.filled == 3 and row.cell(1).isdecimal() for row in sample):
        return False
    if _are_splits(_values(sample, 2)):
        return False
    counts = ((paths.pictures_in(row.cell(0)), int(row.cell(1)[:12])) for row in sample)
    agree = [abs(found - stated) <= 2 for found, stated in counts if found]
    return sum(agree) > len(agree) / 2


def _with_row_numbers(rows: list[Row], paths: ListPaths) -> list[Row]:
    """Add a blank title for the column of row numbers that R writes without one."""
    if len(rows) < 2 or not {"path", "label"} <= (named := named_columns(rows[0].cells)).keys():
        return rows
    header, body = rows[0], rows[1:SAMPLE_LINES]
    numbered = all(len(r.cells) == len(header.cells) + 1 and r.cells[0].isdecimal() for r in body)
    if numbered and _path_column(body, paths) - 1 in named["path"]:
        return [Row(header.line, ["", *header.cells]), *rows[1:]]
    return rows


def _first_clip(rows: list[Row], paths: ListPaths) -> int | None:
    for at, row in enumerate(rows):
        cells = row.cells[:MOST_CELLS_TRIED]
        if any(map(has_video_ending, cells)):
            return at
        if "path" not in named_columns(cells) and any(map(paths.is_clip, cells)):
            return at
    return None


def _path_column(rows: list[Row], paths: ListPaths) -> int:
    evidence: Counter[int] = Counter()
    for row in rows:
        evidence.update(dict(enumerate(map(paths.evidence, row.cells[:MOST_CELLS_TRIED]))))
    return evidence.most_common(1)[0][0]


def _header_row(rows: list[Row], first: int | None, place: int) -> int | None:
    """Return the index of the row above the clips that names the most columns, if any fits."""
    candidates = []
    for at, row in enumerate(rows[:first]):
        named = named_columns(row.cells)
        if first is None:
            fits = "path" in named and ("label" in named or at == 0)
        else:
            # A title line such as "Videos" or "My clips" also contains a column's name.
            width = rows[first].filled
            wide = len(row.cells) >= width and (row.filled > 1 or width < 2 or not row.cells[0])
            placed = place in named.get("path", [place])
            alone = len(named) == 1 and placed and at + 1 == first
            both = {"path", "label"} <= named.keys() and len(row.cells) >= min(width, 2)
            fits = both or (wide and (alone or len(named) > 1))
        if fits:
            candidates.append((len(named), at))
    return max(candidates)[1] if candidates else None


def _below_headings(path: Path, rows: list[Row], first: int, place: int) -> tuple[int, int | None]:
    """Return the index of the first clip, and that of the row above if it titles every column."""
    clips = rows[first:]
    first = next((at for at in range(first) if _is_like(rows[at], clips, place)), first)
    for row in rows[:first]:
        text = " ".join(filter(None, row.cells))[:80]
        log.warning("%s, line %d: %r is taken for a heading, not a clip.", path, row.line, text)
    above = rows[first - 1]
    titled = first and above.filled == max(row.filled for row in clips) > 1
    return first, first - 1 if titled and not named_columns(above.cells) else None


def _is_like(row: Row, clips: list[Row], place: int) -> bool:
    """Return whether a row that names no existing file is a missing clip, and not a heading."""
    text = row.cell(place)

    def shape(text: str) -> str:
        return re.sub(r"\d+|(?<=[/\\])[^/\\]*$", "", text)

    others = [at for at, cell in enumerate(row.cells) if cell and at != place]
    shared = any(row.cells[at] == clip.cell(at) for at in others for clip in clips)
    return (
        bool(re.fullmatch(r"\S+\.(?!csv|txt|xls)[A-Za-z]\w{1,4}", text))
        or (bool(text) and any(shape(text) == shape(clip.cell(place)) for clip in clips))
        or (shared and row.filled >= min(clip.filled for clip in clips))
    )


def _by_title(path: Path, header: Row, rows: list[Row], place: int) -> dict[str, int]:
    where = f"{path}, line {header.line}"
    named = named_columns(header.cells)
    if place in named.get("path", []) and _has_endings(rows, named["path"]) == [place]:
        named["path"] = [place]
    for name, places in named.items():
        if len(places) > 1:
            titles = " and ".join(repr(header.cells[at]) for at in places)
            raise DataError(
                f"{titles} could each be the {name}.", f"Call just one {name!r}.", input=where
            )
    columns = {name: places[0] for name, places in named.items()}
    by_id = "label" in columns and CLIP_ID.fullmatch(bare_title(header.cell(place)))
    foreign = "path" not in columns and not by_id
    columns.setdefault("path", place)
    unused = {
        at: values
        for at, title in enumerate(header.cells)
        if at not in columns.values() and (values := _values(rows, at))
        if title or _are_splits(values)
    }
    if foreign and len(splits := [at for at in unused if _are_splits(unused[at])]) == 1:
        columns.setdefault("split", splits[0])
        unused.pop(columns["split"], None)
    for name, spelling in FRAME_COLUMNS.items():
        places = [at for at in unused if spelling.fullmatch(bare_title(header.cells[at]))]
        if len(places) == 1 and not {"start", "end"} & columns.keys():
            columns[name] = places[0]
            del unused[places[0]]
    _refuse_lost_columns(where, header, columns, unused, foreign)
    _refuse_moments(where, header, rows, columns, unused)
    if "label" not in columns and len(unused) == 1:
        (at,) = unused
        title = header.cells[at]
        if not title_words(title) & NO_LABEL_HINTS and all(row.cell(at) for row in rows):
            log.warning("%s: the column %r is taken for the label.", where, title)
            return columns | {"label": at}
    if groups := [at for at in unused if GROUP.fullmatch(bare_title(header.cells[at]))]:
        columns["group"] = min(groups, key=lambda at: len(bare_title(header.cells[at])))
        del unused[columns["group"]]
    if unused:
        titles = ", ".join(repr(header.cells[at]) for at in unused)
        log.warning("%s: these columns are not used: %s.", path, titles)
    return columns


def _refuse_lost_columns(
    where: str, header: Row, columns: dict[str, int], unused: dict[int, set[str]], foreign: bool
) -> None:
    """Raise DataError if an unused column seems to hold times or splits.

    Ignoring times would encode whole videos, and ignoring splits would train on test clips.
    """
    given = {name.removesuffix("_frame") for name in columns}
    numbers = [at for at, values in unused.items() if all(map(is_time, values))]
    clocks = [at for at in numbers if any(":" in value for value in unused[at])]
    titles = {bare_title(header.cells[at]): at for at in numbers}
    paired = [titles[title] for both in TIME_PAIRS if {*both} <= titles.keys() for title in both]
    pair = numbers if foreign else paired or clocks
    for at, values in unused.items():
        title, words = header.cells[at], title_words(header.cells[at])
        meant = [name for name, hints in TIME_HINTS.items() if hints & words]
        meant += ["start"] if "from" in words and at in numbers else []
        meant += ["split"] if _are_splits(values) else []
        meant += ["start"] if len(pair) > 1 and at in pair else []
        meant += ["end"] if "start" in given and at in pair else []
        length = words & LENGTH_HINTS or ("start_frame" in columns and words & COUNT_HINTS)
        if length and "start" in given and "end" not in given:
            raise DataError(
                f"the column {title!r} may be the clip's length.",
                "Give a column 'end' instead if it is, or remove it.",
                input=where,
            )
        for name in meant:
            if name not in given:
                unit = "" if name == "split" else ", with times in seconds,"
                frames = " Frame numbers go in start_frame and end_frame." * bool(unit)
                raise DataError(
                    f"the column {title!r} may be the {name}.",
                    f"Call it {name!r}{unit} if it is, or remove it.{frames}",
                    input=where,
                )


def _refuse_moments(
    where: str, header: Row, rows: list[Row], columns: dict[str, int], unused: dict[int, set[str]]
) -> None:
    """Raise DataError if the rows mark moments of a video, each of which would be all of it."""
    if {"start", "end", *FRAME_COLUMNS} & columns.keys():
        return
    videos = len(_values(rows, columns["path"]))
    for at, values in unused.items():
        title, words = header.cells[at], {value.lower() for value in values}
        if all(words & edge for edge in TIME_HINTS.values()) and videos < len(rows):
            cause = "gives each action a row for its START and another for its STOP"
        elif title_words(title) & MOMENT_HINTS and videos < len(
            {(row.cell(columns["path"]), row.cell(at)) for row in rows}
        ):
            cause = "seems to place each label at a moment of its video"
        else:
            continue
        raise DataError(
            f"the column {title!r} {cause}.",
            "Give each action one row, with the columns start and end in seconds, or start_frame "
            "and end_frame.",
            input=where,
        )


def _by_content(path: Path, rows: list[Row], place: int) -> dict[str, int]:
    """Infer the columns without a header: the usual order, or another that is unambiguous."""
    width = min(max((len(row.cells) for row in rows), default=0), MOST_CELLS_TRIED)
    values = {at: found for at in range(width) if at != place and (found := _values(rows, at))}
    splits = [at for at in values if _are_splits(values[at])]
    third_fits = 2 not in values or bool(splits_among(values[2]))
    times_fit = all(any(map(is_time, values[at])) for at in (3, 4) if at in values)
    named = 1 in values and not all(map(is_time, values[1]))
    if place == 0 and third_fits and (named or times_fit) and (1 not in splits or 2 in values):
        return USUAL_ORDER
    if len(values) == 1 and splits and len(values[splits[0]]) == 1:  # A class called "train".
        splits = []
    numbers = [at for at in values if at not in splits and all(map(is_time, values[at]))]
    times = _in_order(rows, numbers, place) if len(numbers) == 2 else []
    labels = [at for at in values if at not in splits + times]
    if len(labels) <= 1 and len(splits) <= 1:
        places = {"label": labels, "split": splits, "start": times[:1], "end": times[1:]}
        return {"path": place} | {name: at[0] for name, at in places.items() if at}
    unclear = labels if len(labels) > 1 else splits
    row = max(rows, key=lambda row: sum(bool(row.cell(at)) for at in unclear))
    cells = " and ".join(repr(row.cell(at)[:40]) for at in unclear if row.cell(at))
    raise DataError(
        f"it is unclear what {cells} stand for.",
        "Put quotes round a value that holds the delimiter, or add a header that names the "
        "columns: path, label, split (train, val or test), start, end.",
        input=f"{path}, line {row.line}",
    )


def _in_order(rows: list[Row], pair: list[int], place: int) -> list[int]:
    """Return two numeric columns as [start, end], or [] if they cannot be a time range.

    The end may come first only if both are before the path. Otherwise the second may be a length.
    """
    spans = [(seconds(row.cell(pair[0]), ""), seconds(row.cell(pair[1]), "")) for row in rows]
    rising = {a < b for a, b in spans if a is not None and b is not None}
    if rising == {True}:
        return pair
    return pair[::-1] if rising == {False} and place > pair[1] else []


def _values(rows: list[Row], at: int) -> set[str]:
    return {row.cell(at) for row in rows} - {""}


def _are_splits(values: set[str]) -> bool:
    """Values such as `test1` and `test2` may also be trials, unless another split is among them."""
    splits = splits_among(values) if len(values) <= MOST_SPLIT_NAMES else {}
    exact = all(value.lower() in SPLIT_NAMES for value in splits)
    return values == splits.keys() and (exact or len(set(splits.values())) > 1)


def _has_endings(rows: list[Row], places: list[int]) -> list[int]:
    return [at for at in places if any(has_video_ending(r.cell(at)) for r in rows[:SAMPLE_LINES])]
