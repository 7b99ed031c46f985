"""Delimited text, and the times in its cells, as spreadsheets and scripts save them."""

import csv
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ftfy import guess_bytes

from reelkeep.core.errors import DataError
from reelkeep.core.text import byte_size
from reelkeep.data.clips import MOST_CLIPS

log = logging.getLogger(__name__)

MOST_LIST_BYTES = 2**30
DELIMITERS = "\t;,|"
SAMPLE_LINES = 200
COMMENT = re.compile(r"\s*(# |```)")
CONTROL = re.compile(r"[\x00-\x1f\x7f]")
EXCEL_DELIMITER = re.compile(r'"?sep=(.)"?[\s;,]*', re.IGNORECASE)
LAST_LINE = "\0"
CODE_PAGES = {"sloppy-windows-1252": "Windows-1252", "macroman": "Mac Roman"}  # By ftfy's names.
MISREAD_MARK = "\xef\xbb\xbf"  # The byte-order mark of UTF-8, read as Windows-1252.
UNASSIGNED = re.compile(r"[\x80-\x9f]")  # What the bytes that Windows-1252 lacks are read as.

CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d*)?)", re.ASCII)
SECONDS = re.compile(r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?", re.ASCII)
GROUPED = re.compile(r"([1-9]\d{0,2}([,. '])\d{3}(?:\2\d{3})*)(?!\2)([.,]\d+)?", re.ASCII)
EITHER_WAY = re.compile(r"[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
UNIT = re.compile(r"(?<=\d) ?(s|secs?|seconds?)$")
LONGEST_TEXT = 40


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, at: int) -> str:
        return self.cells[at] if at < len(self.cells) else ""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def read_table(path: Path) -> list[Row]:
    """Read a table with the delimiter that fits most rows, skipping empty rows and comments."""
    lines, delimiters = table_lines(path, DELIMITERS + " ")
    return all_rows(path, lines, _best_delimiter(head(lines), delimiters))


def first_rows(text: str) -> list[Row]:
    """Split the start of a table as `read_table` would, to tell what kind of table it is."""
    lines = ["" if COMMENT.match(line) else line for line in head(text.splitlines())]
    if lines and (named := EXCEL_DELIMITER.fullmatch(lines[0])):
        return sample_rows(lines[1:], named[1])
    return sample_rows(lines, _best_delimiter(lines, DELIMITERS + " "))


def require_list_size(path: Path) -> None:
    if (size := path.stat().st_size) > MOST_LIST_BYTES:
        raise DataError(
            f"{byte_size(size)} is over the limit of {byte_size(MOST_LIST_BYTES)} for a list.",
            "Split it into several.",
            input=path,
        )


def read_text(path: Path) -> str:
    """Read UTF-8, UTF-16 or a Western code page, with every kind of line end as a newline."""
    require_list_size(path)
    try:
        text, encoding = guess_bytes(path.read_bytes())
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding)
        raise _not_text(path, before.count("\n") + 1, "damaged text") from None
    text = re.sub("\r\n?", "\n", text).replace("\ufeff", "")
    if (at := text.find("\0")) >= 0:
        raise _not_text(path, text.count("\n", 0, at) + 1, "not text (a zero byte)")
    if code_page := CODE_PAGES.get(encoding):
        lines = enumerate(text.removeprefix(MISREAD_MARK).split("\n"), 1)
        number, line = next((number, line) for number, line in lines if not line.isascii())
        if text.startswith(MISREAD_MARK):
            raise _not_text(path, number, "damaged text")
        if UNASSIGNED.search(text):
            raise _not_text(path, number, f"not UTF-8 or {code_page}")
        warning = "%s, line %d: not UTF-8, so read as %s: %r. If that is wrong, save it as UTF-8."
        log.warning(warning, path, number, code_page, line[:80])
    return text


def table_lines(path: Path, delimiters: str) -> tuple[list[str], str]:
    """Return the lines and the candidate delimiters. Excel's `sep=` line leaves only one."""
    text = read_text(path)
    # A few more lines leave room for a title and a header.
    if (count := text.count("\n")) > MOST_CLIPS + SAMPLE_LINES:
        raise too_many_rows(path, count)
    lines = text.split("\n")
    for at, line in enumerate(lines if "# " in text or "```" in text else ()):
        if COMMENT.match(line):
            lines[at] = ""
            clip = path.parent / re.split(f"[{DELIMITERS}]", line)[0]
            if os.path.isfile(clip):  # noqa: PTH113  Path's raises on a long name.
                log.warning("%s, line %d is taken for a comment. Quote its path.", path, at + 1)
    if named := EXCEL_DELIMITER.fullmatch(lines[0]):
        return ["", *lines[1:]], named[1]
    return lines, delimiters


def too_many_rows(path: Path, count: int) -> DataError:
    return DataError(
        f"{count:,} rows are over the limit of {MOST_CLIPS:,} clips for a list.",
        "Split it into several.",
        input=path,
    )


def head(lines: Sequence[str]) -> Sequence[str]:
    """Return enough of the first lines to detect the delimiter."""
    first = next((at for at, line in enumerate(lines) if line.strip()), 0)
    return lines[: first + SAMPLE_LINES]


def sample_rows(lines: Iterable[str], delimiter: str) -> list[Row]:
    try:
        return list(_rows(lines, delimiter))
    except csv.Error:
        return []


def all_rows(path: Path, lines: Iterable[str], delimiter: str) -> list[Row]:
    # An open quote swallows all that follows it, so the added last line shows whether one is open.
    rows: list[Row] = []
    try:
        rows.extend(_rows(chain(lines, [LAST_LINE]), delimiter))
    except csv.Error:
        where = f"after line {rows[-1].line}" if rows else "line 1"
        raise DataError(
            "a value never ends.", "Close its quote, or give a list file.", input=f"{path}, {where}"
        ) from None
    if (last := rows.pop()).cells != [LAST_LINE]:
        raise DataError(
            "a quote is never closed.", "Close or remove it.", input=f"{path}, line {last.line}"
        )
    return _without_padding(rows) if delimiter == " " else rows


def agreement(rows: Sequence[Row]) -> int:
    """Count the rows that have the most common number of cells, ignoring rows of one cell."""
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)


def is_time(text: str) -> bool:
    return _value(_plain(text)) is not None


def doubtful_marks(times: Iterable[str], semicolons: bool) -> str:
    """Return which of `,` and `.` could be either a thousands or a decimal separator.

    The answer is inferred from all the times of one list.
    """
    plain = set(map(_plain, set(times)))
    sure = [time for time in plain if not EITHER_WAY.fullmatch(time)]
    decimal = {mark[1] for time in sure if (mark := re.search(r"([.,])\d+$", time))}
    if decimal == {","}:
        return "."
    # Semicolons come from spreadsheets that write 950 and 1.200 for whole numbers.
    whole = semicolons and not decimal and any(re.fullmatch(r"[1-9]\d\d", t) for t in sure)
    return ",." if whole or "," in decimal else ","


def seconds(text: str, doubtful: str) -> float | None:
    """Parse a time as seconds, or return None for an empty cell."""
    if not text:
        return None
    plain = _plain(text)
    if (either := EITHER_WAY.fullmatch(plain)) and either[1] in doubtful:
        whole, part = plain.split(either[1])
        raise ValueError(
            f"{text!r} may have decimals or thousands; write {whole}.{part}0 or {whole}{part}"
        )
    if (value := _value(plain)) is None:
        raise ValueError(f"{text!r} is not a time; write seconds, mm:ss or hh:mm:ss, or nothing")
    return value


def _best_delimiter(lines: Sequence[str], delimiters: str) -> str:
    return max(delimiters, key=lambda delimiter: agreement(sample_rows(lines, delimiter)))


def _not_text(path: Path, line: int, cause: str) -> DataError:
    return DataError(f"{cause}.", "Save it as CSV in UTF-8.", input=f"{path}, line {line}")


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=delimiter != " ")
    line = 1
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield Row(line, stripped)
        line = reader.line_num + 1


def _without_padding(rows: list[Row]) -> list[Row]:
    """Drop the empty cells that come from aligning columns with several spaces.

    They are kept where they fill a row to the table's width, since a program writes an empty cell
    as two spaces.
    """
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    exact = any(len(row.cells) == row.filled == width for row in rows)
    return [
        row if exact and len(row.cells) == width else Row(row.line, list(filter(None, row.cells)))
        for row in rows
    ]


def _plain(text: str) -> str:
    return UNIT.sub("", unicodedata.normalize("NFKC", text)) if len(text) <= LONGEST_TEXT else ""


def _value(text: str) -> float | None:
    if SECONDS.fullmatch(text):
        return float(text.replace(",", "."))
    if clock := CLOCK.fullmatch(text):
        whole, _, part = clock[3].replace(",", ".").partition(".")
        # Adding floats would make 1:01.029 differ from 61.029, and so be another clip.
        return float(f"{3600 * int(clock[1] or 0) + 60 * int(clock[2]) + int(whole)}.{part}")
    if grouped := GROUPED.fullmatch(text):
        return float(grouped[1].replace(grouped[2], "") + (grouped[3] or "").replace(",", "."))
    return None
