"""Delimited text as spreadsheets and scripts save it."""

import codecs
import csv
import io
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from reelkeep.core.errors import DataError

DELIMITERS = "\t;,|"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(path: Path) -> list[Row]:
    """The rows that are not empty or comments, split at the delimiter that fits most of them."""
    text = _decode(path)
    try:
        tables = [_split(text, delimiter) for delimiter in DELIMITERS]
        best = max(tables, key=_agreement)
        if 2 * _agreement(best) >= len(best) or _names_a_file(path.parent, best[-1].cells[0]):
            return best
        return max(best, _split(text, " "), key=_agreement)
    except csv.Error as error:
        raise DataError(f"{path}: not a list file ({error}).") from None


def _decode(path: Path) -> str:
    raw = path.read_bytes()
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not wide and b"\0" in raw:
        raise DataError(f"{path}: not a text file. Save the list as CSV in UTF-8.")
    try:
        return raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: not UTF-8. Save the list as CSV in UTF-8.") from None


def _split(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith("# ")]


def _agreement(rows: list[Row]) -> int:
    """How many rows have the commonest number of cells, of those with more than one."""
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)


def _names_a_file(folder: Path, text: str) -> bool:
    """Tells a list of paths with spaces in them from one that is split at spaces."""
    return os.path.exists(folder / text)  # noqa: PTH110 (Path.exists raises on overlong text.)
