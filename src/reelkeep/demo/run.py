"""The demo from start to end."""

import logging
from pathlib import Path
from typing import NamedTuple

from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.data.clips import ClipSet
from reelkeep.demo.actions import PAIRS
from reelkeep.demo.clips import render_clips
from reelkeep.demo.plot import demo_figure
from reelkeep.learner import Learner

log = logging.getLogger(__name__)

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
    settings = {"speed": about.settings["speed"]}
    learner = Learner(BASELINE, about.backbone, settings=settings, device=device)
    courses = {about.method: course, BASELINE: _teach(learner, clips)}
    accuracies = {method: each.accuracies for method, each in courses.items()}
    demo_figure(clips, accuracies).savefig(out / PLOT)
    return courses


def _claim(out: Path) -> None:
    """Make sure that the demo overwrites only what it wrote itself."""
    if not (out / MARKER).exists():
        for name in CLIPS, MODEL, PLOT:
            if (out / name).exists():
                raise DataError(f"{out / name} is in the demo's way. Give --out another folder.")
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
