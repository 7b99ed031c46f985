"""Plots of accuracy over tasks, and of each task."""

import numpy as np
from matplotlib.figure import Figure

from reelkeep.report.plots.canvas import (
    draw_seeds,
    line_legend,
    new_figure,
    percent_axis,
    whole_ticks,
)
from reelkeep.report.plots.heat import draw_heat
from reelkeep.report.plots.lettering import label
from reelkeep.report.results import Group, Results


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
