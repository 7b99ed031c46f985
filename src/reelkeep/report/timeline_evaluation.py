"""The tables, findings and plots of scored timelines."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from reelkeep.core.evaluation import ScoredRecording, TimelineEvaluation
from reelkeep.core.text import counted, printable
from reelkeep.report.pages import Column, Table
from reelkeep.report.plots import COLOURS, LINE, Plot, label, plot_style, rendered
from reelkeep.report.timeline_plot import UNKNOWN_COLOUR, time_axis

HATCHES = "", "////", "....", "xxxx"
LEGEND_COLUMNS, MOST_IN_LEGEND = 5, 40


def classes(result: TimelineEvaluation) -> Table:
    columns = [Column("class", "text"), Column("seconds", "number"), Column("right %", "number")]
    columns += (Column(name, "count") for name in ("events", "found", "false"))
    columns += [Column("false an hour", "number")]
    rows = [
        [name, m.seconds, m.time_accuracy, m.events, m.found, m.false_events, m.false_per_hour]
        for name, m in result.classes.items()
    ]
    return Table("classes", "Classes", columns, rows)


def findings(result: TimelineEvaluation) -> list[str]:
    recordings = counted(len(result.recordings), "recording")
    lines = [
        f"The label is right for {result.time_accuracy:.1f}% of the {result.labelled_seconds:.0f} "
        f"labelled seconds of {recordings}.",
        "Segmental F1 is {:.1f}, {:.1f} and {:.1f}% at overlaps of 10, 25 and 50%.".format(
            *result.segment_f1.values()
        ),
    ]
    if result.unknown:
        lines.append(f"{result.unknown:.1f}% of the labelled time was called unknown.")
    if (unlabelled := result.seconds - result.labelled_seconds) >= 1:
        lines.append(f"Another {unlabelled:.0f} s have no label. They count only for false events.")
    if result.problems:
        lines.append(f"Skipped {counted(len(result.problems), 'unusable clip')}.")
    return lines


def plots(result: TimelineEvaluation, most: int) -> list[Plot]:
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
    time_axis(axes, timeline.duration)
    handles, texts = zip(*legend[:MOST_IN_LEGEND], strict=True)
    figure.legend(handles, texts, loc="outside lower center", ncols=LEGEND_COLUMNS)
    caption = f"{Path(timeline.input).name}: {recording.time_accuracy or 0:.1f}% right."
    return rendered("timeline", caption, figure)
