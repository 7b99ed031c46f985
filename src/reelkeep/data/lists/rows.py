"""Splitting a list into cells. The right delimiter is the one that leaves its paths whole."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from reelkeep.data.clips import MOST_CLIPS
from reelkeep.data.lists.headers import named_columns
from reelkeep.data.lists.paths import ListPaths, has_video_ending
from reelkeep.data.lists.tables import (
    DELIMITERS,
    Row,
    agreement,
    all_rows,
    head,
    sample_rows,
    table_lines,
    too_many_rows,
)

UNSPLIT = "\x1f"  # A delimiter that splits nothing, for lists that hold only paths.
MOST_CELLS_TRIED = 32
WRAPPED = re.compile(r'"((?:[^"]|"")*)"')
WORD = re.compile(r'"(?:[^"]|"")*"(?!\S)|[^ ]+')


def list_rows(path: Path, paths: ListPaths) -> tuple[list[Row], str]:
    """Return a list's rows, and the delimiter that was detected."""
    lines, delimiters = table_lines(path, DELIMITERS + UNSPLIT + " ")
    lines = _unwrapped(lines, paths)

    def prepared(lines: Sequence[str], delimiter: str) -> Iterable[str]:
        return _with_quoted_paths(lines, paths) if delimiter == " " else lines

    def fit(delimiter: str) -> tuple[int, int, int]:
        rows = sample_rows(prepared(head(lines), delimiter), delimiter)
        clips = [max(map(paths.evidence, row.cells[:MOST_CELLS_TRIED])) for row in rows]
        # A title line's words could pass for cells, so only the clips and the row above count.
        first = next((at for at, clip in enumerate(clips) if clip), 1)
        named = max((len(named_columns(r.cells)) for r in rows[:first][-1:]), default=0)
        found = [row for row, clip in zip(rows, clips, strict=True) if clip]
        alike = len(found) if delimiter == UNSPLIT else agreement(found or rows)
        return sum(clips), named if alike and named > 1 else 0, alike

    best = max(delimiters, key=fit)
    if len(lines) > MOST_CLIPS:
        _check_length(path, lines, sample_rows(prepared(head(lines), best), best), paths)
    return all_rows(path, prepared(lines, best), best), best


def _check_length(path: Path, lines: list[str], top: list[Row], paths: ListPaths) -> None:
    """Refuse too many clips without parsing every row. Rows above the first clip are headings."""
    clips = (at for at, row in enumerate(top) if any(map(paths.evidence, row.cells)))
    headings = next(clips, any("path" in named_columns(row.cells) for row in top[:1]))
    padding = DELIMITERS + " "
    if (count := sum(1 for line in lines if line.strip(padding)) - headings) > MOST_CLIPS:
        raise too_many_rows(path, count)


def _unwrapped(lines: list[str], paths: ListPaths) -> list[str]:
    """Remove the quotes that Excel puts round whole lines when it expects another delimiter."""
    cells = [WRAPPED.fullmatch(line.strip()) for line in head(lines) if line.strip()]
    if not all(c and set(DELIMITERS) & set(c[1]) and not paths.is_clip(c[1]) for c in cells):
        return lines
    found = (WRAPPED.fullmatch(line.strip()) or line for line in lines)
    return [each if isinstance(each, str) else each[1].replace('""', '"') for each in found]


def _with_quoted_paths(lines: Iterable[str], paths: ListPaths) -> Iterator[str]:
    """Quote the paths that contain spaces, in a list whose delimiter is a space.

    A path is recognised by its file extension, or because it exists.
    """
    column, started = 0, False
    for line in lines:
        words = list(WORD.finditer(line))[:MOST_CELLS_TRIED]
        texts = [word[0] for word in words]
        ends = [at for at, text in enumerate(texts) if has_video_ending(text)]
        if not (ends or started) and len(named := named_columns(texts)) > 1 and "path" in named:
            column = named["path"][0]
        elif span := _path_span(line, words, ends, column, paths):
            (first, last), started = span, True
            start, end, column = words[first].start(), words[last].end(), first
            if first < last and '"' not in line[start:end]:
                line = f'{line[:start]}"{line[start:end]}"{line[end:]}'
        yield line


def _path_span(
    line: str, words: list[re.Match[str]], ends: list[int], column: int, paths: ListPaths
) -> tuple[int, int] | None:
    """Return the indices of the path's first and last word. It usually starts in `column`."""
    if ends == [0]:
        return 0, 0
    for last in ends or reversed(range(len(words))):
        for first in range(last + 1) if ends else sorted({0, min(column, last), last}):
            if paths.is_clip(line[words[first].start() : words[last].end()]):
                return first, last
    return (min(column, ends[0]), ends[0]) if ends else None
