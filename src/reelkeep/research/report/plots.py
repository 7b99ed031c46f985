"""The bench's plots: accuracy over tasks, memory, and retrieval."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reelkeep.core.text import byte_size
from reelkeep.report.plots import (
    COLOURS,
    LINE,
    Entry,
    draw_heat,
    draw_seeds,
    label,
    line_legend,
    line_look,
    look,
    new_figure,
    percent_axis,
    whole_ticks,
)
from reelkeep.research.bench.results import Points, PublishedFigure, spread
from reelkeep.research.report.results import METRICS, Group, Results
from reelkeep.research.report.tables import DISTANCES


def over_tasks(results: Results) -> Figure:
    figure = new_figure(3.1, line_legend(results.groups))
    axes = figure.subplots()
    classes = np.cumsum([run.task_sizes for run in results.runs], axis=1).mean(0).tolist()
    for group in results.groups:
        draw_seeds(axes, classes, np.array(group.values("step_accuracies")), group)
    axes.set(xlabel="Classes learned", xticks=whole_ticks(classes))
    percent_axis(axes, "Accuracy on all of them (%)")
    return figure


def of_each_task(results: Results, at_the_end: bool) -> Figure:
    """Plot each task's accuracy when learned or at the end, with the same axis limits for both."""
    figure = new_figure(3.1, line_legend(results.groups))
    axes = figure.subplots()
    for group in results.groups:
        learned, final = group.matrices.diagonal(axis1=1, axis2=2), group.matrices[:, -1]
        draw_seeds(axes, results.tasks, final if at_the_end else learned, group)
        for seeds in learned, final:
            deviation = seeds.std(0, ddof=1) if len(seeds) > 1 else 0
            ends = (seeds.mean(0) - deviation).min(), (seeds.mean(0) + deviation).max()
            axes.update_datalim([(1, end) for end in ends])
    axes.set(xlabel="Task", xticks=whole_ticks(results.tasks))
    percent_axis(axes, f"Accuracy {'at the end' if at_the_end else 'when learned'} (%)")
    return figure


def matrix(results: Results, group: Group) -> Figure:
    figure = new_figure(3.4)
    axes = figure.subplots()
    draw_heat(axes, group.matrices.mean(0), numbers=len(results.tasks) <= 12)
    ticks = whole_ticks(results.tasks, most=12)
    axes.set(xlabel="Accuracy on task (%)", ylabel="After task", xticks=ticks, yticks=ticks)
    axes.set_title(label(group.name))
    return figure


PARTS = {"total": "Total", "paper": "By the paper's formula"}
ONE_AXIS = {"average_accuracy", "average_accuracy_unweighted"}


class ByteScale:
    """A log scale that also has a place for zero: one step below its lowest tick."""

    def __init__(self, sizes: Iterable[float]) -> None:
        sizes = list(sizes)
        logs = [math.log2(size) for size in sizes if size >= 1]
        self.zero, self.gap = 0.0, None
        self.ticks: dict[float, str] = {}
        step = 1
        if logs:
            step = next(s for s in (1, 2, 5, 10, 20) if max(logs) - min(logs) <= 3.5 * s)
            low, high = math.floor(min(logs) / step), math.ceil(max(logs) / step)
            powers = range(low * step, high * step + 1, step)
            self.ticks = {power: byte_size(2**power).replace(".0", "") for power in powers}
            self.zero = (low - 1) * step
        if len(logs) < len(sizes):
            self.ticks = {self.zero: "0"} | self.ticks
            self.gap = self.zero + step / 2 if logs else None
        self.limits = min(self.ticks) - step / 3, max(self.ticks) + step / 3

    def place(self, size: float) -> float:
        return math.log2(size) if size >= 1 else self.zero

    def draw(self, axes: Axes, upright: bool) -> None:
        axis, line = (axes.yaxis, axes.axhline) if upright else (axes.xaxis, axes.axvline)
        axis.set_ticks(list(self.ticks), list(self.ticks.values()))
        (axes.set_ylim if upright else axes.set_xlim)(self.limits)
        if self.gap is not None:
            line(self.gap, color="#999999", lw=0.8, ls=":")


def starred(results: Results) -> list[tuple[Group, PublishedFigure]]:
    """Return the published figures that `against_accuracy` draws as stars."""
    metric = results.setup.metric
    return [
        (group, paper)
        for group in results.groups
        if (paper := group.published)
        and paper.memory_mib is not None
        and (paper.metric == metric or {paper.metric, metric} == ONE_AXIS)
    ]


def against_accuracy(results: Results) -> Figure:
    groups, metric = results.groups, results.setup.metric
    papers = [(g, (paper.memory_mib or 0) * 2**20, paper.accuracy) for g, paper in starred(results)]
    grey = {"color": "#777777", "ls": "none"}
    legend: list[Entry] = [(group.name, look(group) | {"ls": "none"}) for group in groups]
    legend += [("filled: total", grey | {"marker": "o"})]
    if any(group.has_formula for group in groups):
        legend += [("hollow: paper's formula", grey | {"marker": "o", "mfc": "white"})]
    legend += [("the paper's own result", grey | {"marker": "*", "ms": 10})] * bool(papers)
    figure = new_figure(3.1, legend)
    axes = figure.subplots()
    sizes = [group.memory(part) for group in groups for part in _parts(group)]
    scale = ByteScale(sizes + [size for _, size, _ in papers])
    for group in groups:
        values, colour = group.values(metric), look(group)["color"]
        mean, (total, formula) = fmean(values), (scale.place(group.memory(p)) for p in PARTS)
        if group.has_formula:
            axes.plot([formula, total], [mean, mean], color=colour, lw=0.8, alpha=0.5)
            axes.plot(formula, mean, **look(group), mfc="white", ms=8)
        axes.errorbar(total, mean, spread(values), **look(group), ms=6, lw=1, zorder=3)
    for group, size, accuracy in papers:
        axes.plot(scale.place(size), accuracy, color=look(group)["color"], marker="*", ms=12)
    scale.draw(axes, upright=False)
    axes.set_xlabel("Memory after the last task (log scale)")
    percent_axis(axes, f"{METRICS[metric]} (%)")
    return figure


def memory_over_tasks(results: Results, groups: Sequence[Group]) -> Figure:
    figure = new_figure(3.1, line_legend(groups))
    sizes = {
        (part, group.index): np.mean(
            [[getattr(m, part) for m in own] for own in group.values("memory_by_task") if own], 0
        )
        for group in groups
        for part in _parts(group)
    }
    scale = ByteScale(size for line in sizes.values() for size in line)
    parts = list(dict.fromkeys(part for part, _ in sizes))
    panels = figure.subplots(1, len(parts), sharey=True, squeeze=False)[0]
    for part, axes in zip(parts, panels, strict=True):
        for group in groups:
            if part in _parts(group):
                places = [scale.place(size) for size in sizes[part, group.index]]
                axes.plot(results.tasks, places, **line_look(group))
        scale.draw(axes, upright=True)
        axes.set(title=PARTS[part], xlabel="After task", xticks=whole_ticks(results.tasks, 7))
        axes.grid(axis="y")
    figure.axes[0].set_ylabel("Memory (log scale)")
    return figure


def _parts(group: Group) -> list[str]:
    return list(PARTS) if group.has_formula else ["total"]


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
