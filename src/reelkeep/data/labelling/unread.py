"""Naming the exports that are not read, so that none is mistaken for a list."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from reelkeep.data.lists.headers import named_columns
from reelkeep.data.lists.paths import ListPaths, has_video_ending
from reelkeep.data.lists.rows import MOST_CELLS_TRIED
from reelkeep.data.lists.tables import Row, is_time
from reelkeep.data.splits import splits_among

ELAN_TEXT = (
    "this is ELAN's export as tab-delimited text, which is not read; give the .eaf file that ELAN "
    "saves instead"
)
STUDIO_TABLE = (
    "this is Label Studio's export as CSV or TSV, which lacks some facts; export as JSON instead"
)
VIA = (
    "this is an export of VIA, the VGG Image Annotator, which is not read; export its temporal "
    "segments as CSV, and make that a list with the columns path, label, start and end"
)

VIA_JSON = re.compile(r'"(_via_\w+|vid_list|fid_list|fname|av|file_attributes)"\s*:')
VIA_TABLE = re.compile(
    r"Exported using VGG Image Annotator|metadata_id\W+file_list|region_shape_attributes"
)
ELAN_TITLE = re.compile(r'Begin Time - (hh:|ss\.|msec|PAL|NTSC|SMPTE)|^"?#file:/', re.MULTILINE)


def unread_json(head: str) -> str | None:
    """Return what a JSON file is and what to give instead, if that is known."""
    return VIA if VIA_JSON.search(head) else None


def unread_table(head: str, rows: Sequence[Row], folder: Path) -> str | None:
    """The same for a table, given its first text and rows, and the folder of its videos."""
    if VIA_TABLE.search(head):
        return VIA
    if ELAN_TITLE.search(head) or ("\t" in head and _is_elan(rows, ListPaths(folder))):
        return ELAN_TEXT
    header = head.lstrip().partition("\n")[0]
    titles = re.findall(r"\w+", header)
    from_studio = {"annotation_id", "annotator"} <= {*titles}
    if from_studio and "start" not in named_columns(titles):
        regions = re.search(r'[\[{]"+(ranges|start|sequence|framesCount|\w*labels|choices)"', head)
        if regions or "lead_time" in titles or "/data/" in head:
            return STUDIO_TABLE
    return None


def _is_elan(rows: Sequence[Row], paths: ListPaths) -> bool:
    """Without titles, its rows are a tier, perhaps a participant, times, and the annotation.

    The media file may follow. So it may in a list, which has one column of text besides its splits.
    """
    bare = [_without_media(row, paths) for row in rows]
    if bare != list(rows) and _text_columns(bare) > 1:
        rows = bare

    def fits(row: Row) -> bool:
        if any(cell.lower().endswith(".eaf") for cell in row.cells):
            return not any(map(paths.evidence, row.cells)) or is_time(row.cell(2))
        first = 1 if is_time(row.cell(1)) else 2
        times = len(list(takewhile(is_time, row.cells[first:])))
        valued = len(row.cells) > first + times or times > 2
        tier = not is_time(row.cell(0)) and not re.search(r"[/\\]|\.\w+$", row.cell(0))
        return tier and times > 1 and valued and not any(map(paths.evidence, row.cells))

    if not rows or not all(map(fits, rows)):
        return False
    # The first column may also hold the names of videos without their extension.
    namesakes = (file for file in paths.folder.iterdir() if file.stem == rows[0].cell(0))
    return not any(has_video_ending(file.name) for file in namesakes)


def _without_media(row: Row, paths: ListPaths) -> Row:
    """Drop the last columns if they name a video, as a file name, a path or both."""
    cells = list(row.cells)
    while cells and (not cells[-1] or paths.evidence(cells[-1])):
        cells.pop()
    dropped = row.cells[len(cells) :]
    # An empty annotation keeps its column.
    return Row(row.line, [*cells, ""]) if any(dropped) else row


def _text_columns(rows: Sequence[Row]) -> int:
    """Count the columns that hold neither times nor splits."""
    width = min(max(len(row.cells) for row in rows), MOST_CELLS_TRIED)
    columns = ({row.cell(at) for row in rows} - {""} for at in range(width))
    return sum(not all(map(is_time, c)) and c != splits_among(c).keys() for c in columns)
