"""The demo: two methods learn the rendered clips task by task, and a plot compares them."""

import logging
from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reelkeep import Learner, read_frames
from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.progress import Progress
from reelkeep.data.clips import ClipSet
from reelkeep.demo.clips import PAIRS, render_clips

log = logging.getLogger(__name__)

FRAMES_SHOWN = 8
TASKS = [[action.__name__ for action in pair] for pair in PAIRS]
BASELINE = "finetune"
CLIPS, MODEL, PLOT = "clips", "model", "accuracy.png"
MARKER = ".reelkeep-demo"


class Course(NamedTuple):
    """A method's accuracy after each task, by the number of classes, and its bytes at the end."""

    accuracies: dict[int, float]
    memory: int


def run_demo(out: Path, backbone: str | None, device: str, progress: Progress) -> dict[str, Course]:
    """Teach a new model with its defaults, and then the baseline on the same, cached features."""
    _claim(out)
    clips = render_clips(out / CLIPS, progress)
    learner = Learner(backbone=backbone, device=device)
    course = _teach(learner, clips)
    learner.save(out / MODEL, overwrite=True)
    about = learner.info()
    settings = {key: about.settings[key] for key in ("speed", "zoom")}
    learner = Learner(BASELINE, about.backbone, settings=settings, device=device)
    courses = {about.method: course, BASELINE: _teach(learner, clips)}
    accuracies = {method: each.accuracies for method, each in courses.items()}
    _figure(clips, accuracies).savefig(out / PLOT)
    return courses


def _claim(out: Path) -> None:
    """Make sure that the demo overwrites only what it wrote itself."""
    if not (out / MARKER).exists():
        for name in CLIPS, MODEL, PLOT:
            if (out / name).exists():
                raise DataError(
                    "it is in the demo's way.",
                    Remedy("Give {} another folder.", Option("out")),
                    input=out / name,
                )
        out.mkdir(parents=True, exist_ok=True)
        (out / MARKER).touch()


def _teach(learner: Learner, clips: ClipSet) -> Course:
    """Learn each task from its own clips alone, and test on all classes learned so far."""
    accuracies = {}
    for number, names in enumerate(TASKS, 1):
        learner.learn(_of_classes(clips, names), cross_validate=False)
        accuracy = learner.evaluate(_of_classes(clips, learner.classes)).accuracy
        accuracies[len(learner.classes)] = accuracy
        step = learner.info().method, number, len(TASKS), " and ".join(names), accuracy
        log.info("%s, task %d/%d, %s: %.0f%%", *step)
    return Course(accuracies, learner.info().memory.total)


def _of_classes(clips: ClipSet, names: list[str]) -> ClipSet:
    return clips.select([row for row, label in enumerate(clips.labels) if label in names])


def _figure(clips: ClipSet, accuracies: Mapping[str, Mapping[int, float]]) -> Figure:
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
