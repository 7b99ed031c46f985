"""Printing results. Names and paths are the user's text: never markup, never control codes."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from rich.cells import cell_len

from reelkeep.core.results import ModelInfo
from reelkeep.core.text import counted, printable, shortened


def knowledge(info: ModelInfo) -> str:
    return f"{counted(len(info.classes), 'class')} from {counted(len(info.tasks), 'task')}"


def print_json(value: Any) -> None:
    print(json.dumps(value, default=asdict))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Align the first column left and the others right. Only very long cells are shortened."""
    lines = [[shortened(printable(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        rest = (gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True))
        print("  ".join([line[0] + gaps[0], *rest]).rstrip())
