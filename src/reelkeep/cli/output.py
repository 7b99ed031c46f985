"""Printing results. Names and paths are the user's text: never markup, never control codes."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from rich.cells import cell_len


def plain(text: object, keep: str = "") -> str:
    """Control characters, but for those in `keep`, spelt out."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f]",
        lambda match: match[0] if match[0] in keep else repr(match[0])[1:-1],
        str(text),
    )


def print_json(value: Any) -> None:
    print(json.dumps(value, default=asdict))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column to the left, the others to the right. Nothing is cut to fit the window."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        rest = (gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True))
        print("  ".join([line[0] + gaps[0], *rest]).rstrip())
