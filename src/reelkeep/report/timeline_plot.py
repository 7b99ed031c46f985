"""Plots of timelines: a row for each class, or the truth above the prediction."""

import math
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MultipleLocator

from reelkeep.core.evaluation import ScoredRecording, TimelineEvaluation
from reelkeep.core.files import atomic_write
from reelkeep.core.results import Timeline
from reelkeep.core.text import printable
from reelkeep.report.plots import COLOURS, LINE, Plot, label, plot_style, rendered

SUFFIXES = (".png", ".svg", ".pdf")
UNKNOWN_COLOUR = "#b0b0b0"
MOST_TICKS = 10
HATCHES = "", "////", "....", "xxxx"
LEGEND_COLUMNS, MOST_IN_LEGEND = 5, 40


def draw_timeline(timeline: Timeline, path: Path) -> None:
    """Draw a row for each class, in the order in which they first appear."""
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
        _time_axis(axes, timeline.duration)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())


def worst_recordings(result: TimelineEvaluation, most: int) -> list[Plot]:
    """Draw the recordings with the least time right, the worst first."""
    worst = sorted(result.recordings, key=lambda each: each.time_accuracy or 0)[:most]
    with plot_style(map(printable, result.classes)):
        return [_truth_above_prediction(each, list(result.classes)) for each in worst]


def _truth_above_prediction(recording: ScoredRecording, names: list[str]) -> Plot:
    timeline = recording.timeline
    bars: dict[str | None, tuple[list[tuple[float, float]], ...]] = {}
    for event in recording.truth:
        bars.setdefault(event.label, ([], []))[0].append((event.start, event.end - event.start))
    for part in timeline.segments:
        own = bars.setdefault(None if part.unknown else part.label, ([], []))
        own[1].append((part.start, part.end - part.start))
    rows = -(-min(len(bars), MOST_IN_LEGEND) // LEGEND_COLUMNS)
    figure = Figure((9, 1.35 + LINE * rows), dpi=50, layout="constrained")
    axes, legend = figure.subplots(), []
    for number, name in enumerate([*names, None]):
        if name in bars:
            turn, colour = divmod(number, len(COLOURS))
            look: dict[str, Any] = {
                "facecolor": UNKNOWN_COLOUR if name is None else COLOURS[colour],
                "hatch": "" if name is None else HATCHES[turn % len(HATCHES)],
                "edgecolor": "white",
            }
            for row, spans in enumerate(bars[name]):
                axes.broken_barh(spans, (row - 0.42, 0.84), linewidth=0, **look)
            legend.append((Patch(**look), label(printable(name or "(unknown)"), 22)))
    axes.set_yticks([0, 1], ["truth", "prediction"])
    axes.set_ylim(1.5, -0.5)
    _time_axis(axes, timeline.duration)
    handles, texts = zip(*legend[:MOST_IN_LEGEND], strict=True)
    figure.legend(handles, texts, loc="outside lower center", ncols=LEGEND_COLUMNS)
    caption = f"{Path(timeline.input).name}: {recording.time_accuracy or 0:.1f}% right."
    return rendered("timeline", caption, figure)


def _time_axis(axes: Axes, duration: float) -> None:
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
