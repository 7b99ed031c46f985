"""Plots of how near retrieved features come to the true ones: the paper's Figures 5 and 10."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from reelkeep.bench.results.schema import Points
from reelkeep.bench.results.summary import spread
from reelkeep.report.plots.canvas import COLOURS, LINE, Entry, new_figure
from reelkeep.report.plots.lettering import label
from reelkeep.report.results import Group
from reelkeep.report.tables import DISTANCES

COLOUR = {"upsampled": COLOURS[4], "learned": COLOURS[0], "random": COLOURS[3]}
KINDS: dict[str, Entry] = {
    "dense": ("True frames", {"color": "#555555", "marker": "o", "ms": 2.5}),
    "sparse": ("Stored frames", {"color": COLOUR["upsampled"], "marker": "s", "mfc": "none"}),
    "learned": (DISTANCES["learned"], {"color": COLOUR["learned"], "marker": "+", "ms": 5}),
    "random": (DISTANCES["random"], {"color": COLOUR["random"], "marker": "D", "mfc": "none"}),
    "before": (
        "Prompt before training",
        {"color": COLOURS[1], "marker": "v", "mfc": "none", "ms": 9},
    ),
    "after": (
        "Prompt after training",
        {"color": COLOURS[2], "marker": "^", "mfc": "none", "ms": 9},
    ),
}


def distances(groups: Sequence[Group]) -> Figure:
    kinds = [kind for kind in DISTANCES if any(group.distances(kind) for group in groups)]
    legend = [(DISTANCES[kind], {"color": COLOUR[kind], "lw": 6}) for kind in kinds]
    figure = new_figure(1.1 + LINE * len(kinds) * len(groups), legend)
    axes = figure.subplots()
    height = 0.8 / len(kinds)
    for row, group in enumerate(groups):
        for place, kind in enumerate(kinds):
            if values := group.distances(kind):
                y, mean = row - 0.4 + (place + 0.5) * height, fmean(values)
                bar = axes.barh(y, mean, height, xerr=spread(values), color=COLOUR[kind])
                axes.bar_label(bar, [f"{mean:.2f}"], padding=3, size=8)
    axes.set_yticks(range(len(groups)), [label(group.name, 24) for group in groups])
    axes.margins(x=0.15)
    axes.set(xlabel="L2 distance to the true frame", ylim=(len(groups) - 0.5, -0.5))
    return figure


def tsne(points: Points, title: str) -> Figure:
    looks: dict[str, dict[str, Any]] = {kind: KINDS[kind][1] | {"ls": "none"} for kind in points}
    figure = new_figure(3.1, [(KINDS[kind][0], own) for kind, own in looks.items()])
    axes = figure.subplots()
    for kind, own in points.items():
        # Solid markers go on top: hollow ones stay visible around them.
        axes.plot(*np.reshape(own, (-1, 2)).T, **looks[kind], zorder=2 + ("mfc" not in looks[kind]))
    axes.set(xticks=[], yticks=[], title=label(title))
    axes.spines[:].set(visible=True, color="#cccccc")
    return figure
