"""The bench's plots: accuracy over tasks and per class, memory, and retrieval."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from reelkeep.core.arrays import Floats
from reelkeep.core.text import byte_size
from reelkeep.report.plots import (
    CLASSES_SHOWN,
    COLOURS,
    LINE,
    Entry,
    confused_classes,
    confusion_matrix,
    draw_heat,
    label,
    new_figure,
)
from reelkeep.research.bench.results import Points, PublishedFigure, spread
from reelkeep.research.report.results import METRICS, Group, Results
from reelkeep.research.report.tables import DISTANCES

MARKERS = "os^DvP<X>hp"
PARTS = {"total": "Total", "paper": "By the paper's formula"}
ONE_AXIS = {"average_accuracy", "average_accuracy_unweighted"}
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


def over_tasks(results: Results) -> Figure:
    figure = new_figure(3.1, _line_legend(results.groups))
    axes = figure.subplots()
    classes = np.cumsum([run.task_sizes for run in results.runs], axis=1).mean(0).tolist()
    for group in results.groups:
        _draw_seeds(axes, classes, np.array(group.values("step_accuracies")), group)
    axes.set(xlabel="Classes learned", xticks=_whole_ticks(classes))
    _percent_axis(axes, "Accuracy on all of them (%)")
    return figure


def of_each_task(results: Results, at_the_end: bool) -> Figure:
    """Plot each task's accuracy when learned or at the end, with the same axis limits for both."""
    figure = new_figure(3.1, _line_legend(results.groups))
    axes = figure.subplots()
    for group in results.groups:
        learned, final = group.matrices.diagonal(axis1=1, axis2=2), group.matrices[:, -1]
        _draw_seeds(axes, results.tasks, final if at_the_end else learned, group)
        for seeds in learned, final:
            deviation = seeds.std(0, ddof=1) if len(seeds) > 1 else 0
            ends = (seeds.mean(0) - deviation).min(), (seeds.mean(0) + deviation).max()
            axes.update_datalim([(1, end) for end in ends])
    axes.set(xlabel="Task", xticks=_whole_ticks(results.tasks))
    _percent_axis(axes, f"Accuracy {'at the end' if at_the_end else 'when learned'} (%)")
    return figure


def matrix(results: Results, group: Group) -> Figure:
    figure = new_figure(3.4)
    axes = figure.subplots()
    draw_heat(axes, group.matrices.mean(0), numbers=len(results.tasks) <= 12)
    ticks = _whole_ticks(results.tasks, most=12)
    axes.set(xlabel="Accuracy on task (%)", ylabel="After task", xticks=ticks, yticks=ticks)
    axes.set_title(label(group.name))
    return figure


def per_class(results: Results) -> Figure:
    names, groups = results.classes[:CLASSES_SHOWN], results.groups
    looks: list[dict[str, Any]] = [_look(group) | {"ls": "none", "mfc": "none"} for group in groups]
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


def confusions(group: Group) -> Figure:
    names = confused_classes(group.mistakes, group.clips)
    counts = np.array(
        [[group.confusions[truth, guess] for guess in names] for truth in names], float
    )
    return confusion_matrix(names, counts, [group.clips[name] for name in names], group.name)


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
    legend: list[Entry] = [(group.name, _look(group) | {"ls": "none"}) for group in groups]
    legend += [("filled: total", grey | {"marker": "o"})]
    if any(group.has_formula for group in groups):
        legend += [("hollow: paper's formula", grey | {"marker": "o", "mfc": "white"})]
    legend += [("the paper's own result", grey | {"marker": "*", "ms": 10})] * bool(papers)
    figure = new_figure(3.1, legend)
    axes = figure.subplots()
    sizes = [group.memory(part) for group in groups for part in _parts(group)]
    scale = ByteScale(sizes + [size for _, size, _ in papers])
    for group in groups:
        values, colour = group.values(metric), _look(group)["color"]
        mean, (total, formula) = fmean(values), (scale.place(group.memory(p)) for p in PARTS)
        if group.has_formula:
            axes.plot([formula, total], [mean, mean], color=colour, lw=0.8, alpha=0.5)
            axes.plot(formula, mean, **_look(group), mfc="white", ms=8)
        axes.errorbar(total, mean, spread(values), **_look(group), ms=6, lw=1, zorder=3)
    for group, size, accuracy in papers:
        axes.plot(scale.place(size), accuracy, color=_look(group)["color"], marker="*", ms=12)
    scale.draw(axes, upright=False)
    axes.set_xlabel("Memory after the last task (log scale)")
    _percent_axis(axes, f"{METRICS[metric]} (%)")
    return figure


def memory_over_tasks(results: Results, groups: Sequence[Group]) -> Figure:
    figure = new_figure(3.1, _line_legend(groups))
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
                axes.plot(results.tasks, places, **_line_look(group))
        scale.draw(axes, upright=True)
        axes.set(title=PARTS[part], xlabel="After task", xticks=_whole_ticks(results.tasks, 7))
        axes.grid(axis="y")
    figure.axes[0].set_ylabel("Memory (log scale)")
    return figure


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


def _parts(group: Group) -> list[str]:
    return list(PARTS) if group.has_formula else ["total"]


def _look(group: Group) -> dict[str, Any]:
    """Return a method's colour and marker, which are the same in every plot."""
    index = group.index
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def _line_look(group: Group) -> dict[str, Any]:
    """Return a method's line style. Hollow markers keep overlapping lines visible."""
    size = 6 if len(group.runs[0].task_sizes) <= 12 else 3.5
    return _look(group) | {"mfc": "none", "ms": size, "lw": 1.3}


def _line_legend(groups: Sequence[Group]) -> list[Entry]:
    return [(group.name, _line_look(group)) for group in groups]


def _draw_seeds(axes: Axes, x: Sequence[float], seeds: Floats, group: Group) -> None:
    """Plot the mean of `seeds` (seeds, points), with a band of one standard deviation."""
    mean, colour = seeds.mean(0), _look(group)["color"]
    axes.plot(x, mean, **_line_look(group))
    if len(seeds) > 1:
        deviation = seeds.std(0, ddof=1)
        low, high = np.clip([mean - deviation, mean + deviation], 0, 100)
        if len(x) == 1:
            axes.vlines(x, low, high, color=colour, lw=1)
        else:
            axes.fill_between(x, low, high, color=colour, alpha=0.12, lw=0)


def _whole_ticks(values: Sequence[float], most: int = 10) -> list[float]:
    """Return a tick for every value if there are few, or else round numbers in their range."""
    if len(values) <= most:
        return [round(value) for value in values]
    ticks = MaxNLocator(most - 2, integer=True, steps=[1, 2, 5, 10]).tick_values(
        values[0], values[-1]
    )
    return [float(tick) for tick in ticks if values[0] <= tick <= values[-1]]


def _percent_axis(axes: Axes, title: str) -> None:
    """Fit the y axis to the values, with no tick outside 0 to 100."""
    low, high = np.clip(axes.dataLim.intervaly, 0, 100)
    margin = max(2.0, 0.08 * (high - low))
    axes.set(ylabel=title, ylim=(low - margin, high + margin))
    ticks = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]).tick_values(*axes.get_ylim())
    axes.set_yticks([t for t in ticks if max(0, low - margin) <= t <= min(100, high + margin)])
    axes.grid(axis="y")
