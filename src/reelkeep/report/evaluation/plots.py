"""An evaluation's confusion matrix and reliability plot."""

from collections import Counter

import numpy as np
from matplotlib.figure import Figure

from reelkeep.core.evaluation import Evaluation
from reelkeep.engine.metrics import wilson_interval
from reelkeep.report.plots.canvas import COLOURS, Plot, new_figure, plot_style, rendered
from reelkeep.report.plots.classes import CLASSES_SHOWN, confused_classes, confusion_matrix


def plots(result: Evaluation) -> list[Plot]:
    with plot_style([*result.classes, *result.per_class]):
        return [_confusions(result), *([_reliability(result)] if result.reliability else [])]


def _confusions(result: Evaluation) -> Plot:
    """All untaught classes share one row, which is right where it meets the rejected clips."""
    cells = Counter[tuple[str | None, str | None]]()
    for cell in result.confusions:
        cells[cell.label if cell.label in result.classes else None, cell.predicted] += cell.clips
    pairs = (
        [name for name in pair if name] for pair, _ in cells.most_common() if pair[0] != pair[1]
    )
    shown = confused_classes(pairs, result.classes)
    keys = [*shown, *([None] if result.rejection else [])]
    clips = {name: own.clips for name, own in result.classes.items()}
    untaught = result.clips - sum(clips.values())
    counts = np.array([[cells[truth, guess] for guess in keys] for truth in keys], float)
    totals = [clips[key] if key else untaught for key in keys]
    figure = confusion_matrix([key or "untaught / unknown" for key in keys], counts, totals)
    caption = "The confusion matrix. A row is a true class, and a column is the answer."
    if len(result.classes) > CLASSES_SHOWN:
        caption += f" It has the {len(shown)} most confused of {len(result.classes)} classes."
    return rendered("confusions", caption, figure)


def _reliability(result: Evaluation) -> Plot:
    figure: Figure = new_figure(3.9)
    axes, below = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    bins = np.array([(100 * own.score, own.accuracy, own.clips) for own in result.reliability])
    scores, accuracies, clips = bins.T
    intervals = [wilson_interval(round(right * count / 100), count) for _, right, count in bins]
    axes.plot([0, 100], [0, 100], color="#999999", lw=1, ls="--")
    axes.vlines(scores, *np.transpose(intervals), color=COLOURS[0], alpha=0.35, lw=2)
    axes.plot(scores, accuracies, "o", color=COLOURS[0])
    axes.set(ylabel="Accuracy (%)", xlim=(-3, 103), ylim=(-4, 104))
    axes.grid()
    below.bar_label(below.bar(scores, clips, width=2.5, color=COLOURS[0]), fmt="%d", size=7)
    below.set(xlabel="Top score (%)", ylabel="Clips", yticks=[], ylim=(0, 1.35 * clips.max()))
    caption = (
        "Reliability, with 95% intervals. Scores mean what they say where the points lie on the "
        f"dashed line. The calibration error is {result.calibration_error:.1f} points."
    )
    return rendered("reliability", caption, figure)
