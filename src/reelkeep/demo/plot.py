"""The demo's plot. It uses no pyplot, so it needs no screen and leaves no global state."""

from collections.abc import Mapping
from itertools import accumulate, cycle

from matplotlib.figure import Figure

from reelkeep.bench.results.schema import Run


def accuracy_over_tasks(runs: Mapping[str, Run], title: str) -> Figure:
    figure = Figure(figsize=(6.4, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    # Hollow markers of different shapes keep lines that coincide visible.
    for (name, run), marker in zip(runs.items(), cycle("os^Dv")):
        classes = list(accumulate(run.task_sizes))
        axes.plot(classes, run.step_accuracies, label=name, marker=marker, ms=8, mfc="none")
        axes.set_xticks(classes)
    axes.set(xlabel="Classes learned", ylabel="Accuracy on all of them (%)", ylim=(0, 104))
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False, loc="lower left")
    return figure
