"""Plots of accuracy per class and of confusions. Of many classes, only the worst are shown."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from reelkeep.core.arrays import Floats
from reelkeep.report.plots.canvas import LINE, look, new_figure
from reelkeep.report.plots.heat import draw_heat
from reelkeep.report.plots.lettering import label
from reelkeep.report.results import Group, Results

CLASSES_SHOWN = 16


def accuracy(results: Results) -> Figure:
    names, groups = results.classes[:CLASSES_SHOWN], results.groups
    looks: list[dict[str, Any]] = [look(group) | {"ls": "none", "mfc": "none"} for group in groups]
    legend = [(group.name, own) for group, own in zip(groups, looks, strict=True)]
    figure = new_figure(0.9 + LINE * len(names), legend)
    axes = figure.subplots()
    for group, own in zip(groups, looks, strict=True):
        means = [fmean(group.of_class(name) or [np.nan]) for name in names]
        axes.plot(means, range(len(names)), **own)
    axes.set_yticks(range(len(names)), [label(name, 26) for name in names])
    axes.set(xlabel="Final accuracy (%)", xlim=(-4, 104), ylim=(len(names) - 0.4, -0.6))
    axes.grid(axis="y")
    return figure


def confused_classes(mistakes: Iterable[Sequence[str]], classes: Iterable[str]) -> list[str]:
    """Choose the classes to show: both sides of the commonest mistakes, then others if they fit."""
    names: set[str] = set()
    for pair in (*mistakes, *((name,) for name in sorted(classes))):
        if len(names.union(pair)) <= CLASSES_SHOWN:
            names.update(pair)
    return sorted(names)


def confusions(group: Group) -> Figure:
    names = confused_classes(group.mistakes, group.clips)
    counts = np.array(
        [[group.confusions[truth, guess] for guess in names] for truth in names], float
    )
    return confusion_matrix(names, counts, [group.clips[name] for name in names], group.name)


def confusion_matrix(
    names: Sequence[str], counts: Floats, clips: Sequence[int], title: str = ""
) -> Figure:
    """Draw `counts` (true class, answer) as percentages of each true class's `clips`."""
    percent = np.where(counts, 100 * counts / np.maximum(clips, 1)[:, None], np.nan)
    figure = new_figure(max(2.6, 0.9 + LINE * len(names)))
    axes = figure.subplots()
    draw_heat(axes, percent, numbers=True)
    numbers = range(1, len(names) + 1)
    # Label the columns by number: slanted names would take half of the picture.
    axes.set_yticks(
        numbers, [f"{label(name, 21)} ({n})" for n, name in enumerate(names, 1)], size=8
    )
    axes.set_xticks(numbers, [str(number) for number in numbers], size=8)
    axes.set(xlabel="Taken for (% of the row's clips)", title=label(title, 30))
    return figure
