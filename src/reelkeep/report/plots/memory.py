"""Plots of accuracy against memory and of memory over tasks, as stored and by the paper."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reelkeep.bench.results.schema import PublishedFigure
from reelkeep.bench.results.summary import spread
from reelkeep.core.text import byte_size
from reelkeep.report.plots.canvas import (
    Entry,
    line_legend,
    line_look,
    look,
    new_figure,
    percent_axis,
    whole_ticks,
)
from reelkeep.report.results import METRICS, Group, Results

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


def over_tasks(results: Results, groups: Sequence[Group]) -> Figure:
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
