"""Plotting a timeline, with one row per class in order of first appearance."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from reelkeep.core.files import atomic_write
from reelkeep.core.results import Timeline
from reelkeep.core.text import printable
from reelkeep.report.plots import COLOURS, LINE, label, plot_style

SUFFIXES = (".png", ".svg", ".pdf")
UNKNOWN_COLOUR = "#b0b0b0"
MOST_TICKS = 10


def draw_timeline(timeline: Timeline, path: Path) -> None:
    rows: dict[tuple[bool, str], list[tuple[float, float]]] = {}
    for part in sorted(timeline.segments, key=lambda part: part.unknown):
        row = rows.setdefault((part.unknown, printable(part.label)), [])
        row.append((part.start, part.end - part.start))
    title = printable(Path(timeline.input).name)
    with plot_style([title, *(name for _, name in rows)]):
        figure = Figure((8, 1 + 1.3 * LINE * len(rows)), dpi=150, layout="constrained")
        axes = figure.subplots()
        for number, ((unknown, _), bars) in enumerate(rows.items()):
            colour = UNKNOWN_COLOUR if unknown else COLOURS[number % len(COLOURS)]
            axes.broken_barh(bars, (number - 0.35, 0.7), color=colour, linewidth=0.3)
        axes.set_yticks(range(len(rows)), [label(name) for _, name in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_title(label(title, 70))
        time_axis(axes, timeline.duration)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())


def time_axis(axes: Axes, duration: float) -> None:
    unit, title = (60, "Time (h:mm)") if duration > 3600 else (1, "Time (m:ss)")
    axes.set(xlim=(0, duration), xlabel=title)
    axes.xaxis.set_major_locator(MultipleLocator(_tick_seconds(duration)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda t, _: _clock(t // unit)))
    axes.grid(axis="x")


def _tick_seconds(duration: float) -> int:
    round_times = [unit * count for unit in (1, 60) for count in (1, 2, 5, 10, 15, 30)]
    hours = 3600 * math.ceil(duration / MOST_TICKS / 3600)
    return next((each for each in round_times if duration / each <= MOST_TICKS), hours)


def _clock(sixtieths: float) -> str:
    return f"{sixtieths // 60:.0f}:{sixtieths % 60:02g}"
