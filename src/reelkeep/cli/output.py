"""Printing results. Names and paths are the user's text: never markup, never control codes."""

import csv
import html
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.cells import cell_len

from reelkeep.core.results import ModelInfo, Move, Removal, Timeline
from reelkeep.core.text import counted, listed, printable, shortened


def knowledge(info: ModelInfo) -> str:
    return f"{counted(len(info.classes), 'class')} from {counted(len(info.tasks), 'task')}"


def per_class(counts: Mapping[str, int]) -> str:
    return listed(f"{count} of {name}" for name, count in counts.items())


def print_moves(moves: Iterable[Move]) -> None:
    for move in moves:
        print(printable(f"Moved {counted(move.clips, 'clip')} from {move.old} to {move.new}."))


def print_removal(removal: Removal) -> None:
    if removal.removed:
        clips = counted(removal.removed, "clip")
        print(printable(f"Forgot {clips} ({per_class(removal.per_class)})."))
    else:
        print("The model had no such clips. Their features are erased from the cache.")
    if removal.not_learned:
        print(f"Skipped {counted(removal.not_learned, 'clip')} that the model had not learned.")
    if removal.emptied_classes:
        print(printable(f"No clips are left of {', '.join(removal.emptied_classes)}."))


def print_json(value: Any) -> None:
    print(json.dumps(value, default=asdict))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Align the first `left` columns left and the others right. Very long cells are shortened."""
    lines = [[shortened(printable(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        pairs = enumerate(zip(line, gaps, strict=True))
        print(
            "  ".join(cell + gap if n < left else gap + cell for n, (cell, gap) in pairs).rstrip()
        )


def clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def as_csv(timeline: Timeline, header: bool) -> str:
    from reelkeep.report.pages import for_csv

    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    if header:
        rows.writerow(["input", "start", "end", "label", "score"])
    for part in timeline.segments:
        name, label = (for_csv(printable(each)) for each in (timeline.input, part.label))
        rows.writerow([name, part.start, part.end, label, f"{part.score:.3f}"])
    return text.getvalue()


def as_webvtt(timeline: Timeline) -> str:
    cues = (
        f"\n{clock(part.start)} --> {clock(part.end)}\n"
        f"{html.escape(printable(part.label), quote=False)} ({part.score:.2f})\n"
        for part in timeline.segments
    )
    return "WEBVTT\n" + "".join(cues)
