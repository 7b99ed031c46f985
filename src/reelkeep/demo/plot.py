"""The demo's plot. It uses no pyplot, so it needs no screen and leaves no global state."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reelkeep.data.clips import ClipSet
from reelkeep.video.reader import read_frames

FRAMES_SHOWN = 8


def demo_figure(clips: ClipSet, accuracies: Mapping[str, Mapping[int, float]]) -> Figure:
    """Draw a clip of each class beside each method's accuracy, by the number of classes."""
    figure = Figure(figsize=(11, 4.6), dpi=150, layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_classes(left, clips)
    _draw_accuracies(right, accuracies)
    return figure


def _draw_classes(axes: Axes, clips: ClipSet) -> None:
    examples = {clip.label: clip.path for clip in clips.clips}
    strips = [np.hstack(list(read_frames(path, FRAMES_SHOWN))) for path in examples.values()]
    axes.imshow(np.vstack(strips), extent=(0, FRAMES_SHOWN, len(strips), 0))
    axes.set_yticks(np.arange(len(strips)) + 0.5, list(examples))
    axes.set(xticks=[], xlabel="Frames of one clip", title="Classes that differ by movement")


def _draw_accuracies(axes: Axes, accuracies: Mapping[str, Mapping[int, float]]) -> None:
    # Hollow markers of different shapes keep lines that coincide visible.
    for (method, steps), marker in zip(accuracies.items(), cycle("os^Dv")):
        axes.plot(list(steps), list(steps.values()), label=method, marker=marker, ms=8, mfc="none")
        axes.set_xticks(list(steps))
    axes.set(xlabel="Classes learned", ylabel="Accuracy on all of them (%)", ylim=(0, 104))
    axes.set_title("Learning one pair at a time")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False, loc="lower left")
