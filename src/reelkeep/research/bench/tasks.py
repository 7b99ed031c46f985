"""Running one method through one sequence of tasks, with checkpoints and TensorBoard scalars."""

import hashlib
import json
import logging
import re
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reelkeep.core.arrays import in_chunks
from reelkeep.core.errors import ModelError, import_extra
from reelkeep.core.files import atomic_write
from reelkeep.data.feature_set import FeatureSet
from reelkeep.inference.evaluate import accuracy, accuracy_by_class, best_labels, selector_accuracy
from reelkeep.inference.zero_shot import ZeroShot
from reelkeep.model.folder import ModelFolder
from reelkeep.model.model import Model
from reelkeep.model.registry import method_settings
from reelkeep.research.bench.diagnostics import diagnose
from reelkeep.research.bench.request import shown_settings
from reelkeep.research.bench.results import (
    Run,
    average_accuracy,
    average_incremental_accuracy,
    backward_forgetting,
    confusions,
    step_accuracies,
)

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"
OnTask = Callable[[str, int, int, float, dict[str, int]], None]
"""Called with the run's name and seed, the task's number from 1, its step accuracy and memory."""


@dataclass(frozen=True)
class Step:
    """What was measured after one task."""

    accuracies: list[float]
    memory: dict[str, int]
    seconds: float


class RunCheckpoint:
    """A run's checkpoint, in a folder named by its fingerprint so that no other run can use it."""

    def __init__(self, out: Path, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self._folder = out / CHECKPOINTS / fingerprint
        self._model = ModelFolder(self._folder / "model")
        self._steps = self._folder / "steps.json"
        self.training = self._folder / "training"  # For the epochs of an unfinished task.

    def load(self) -> tuple[Model, list[Step]] | None:
        if self._model.holds_model():
            try:
                model, _ = self._model.load()
                steps = [Step(**step) for step in json.loads(self._steps.read_bytes())]
                # Steps are saved first, so a kill between the two writes leaves one too many.
                return model, [steps[task] for task in range(len(model.record.tasks))]
            except (ModelError, OSError, ValueError, TypeError, IndexError):
                log.warning("%s is damaged, so its run starts again.", self._folder)
        shutil.rmtree(self._model.path, ignore_errors=True)
        return None

    def save(self, model: Model, steps: list[Step]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(self._steps) as file:
            file.write(json.dumps([asdict(step) for step in steps]).encode())
        self._model.save(model, replaceable=None)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            self._folder.parent.rmdir()


class TensorBoardLog:
    """Each name and seed is one TensorBoard run below `folder`. The step is the task's number."""

    def __init__(self, folder: Path) -> None:
        import_extra("tensorboard", "tensorboard", "Logging to TensorBoard")
        self._folder = folder
        self._writers: dict[tuple[str, int], Any] = {}

    def __call__(
        self, name: str, seed: int, task: int, accuracy: float, memory: Mapping[str, int]
    ) -> None:
        if (name, seed) not in self._writers:
            from torch.utils.tensorboard import SummaryWriter

            # `purge_step` hides what an earlier bench in this folder logged from this task on.
            run = self._folder / _file_name(name) / f"seed-{seed}"
            self._writers[name, seed] = SummaryWriter(str(run), purge_step=task)
        writer = self._writers[name, seed]
        writer.add_scalar("accuracy", accuracy, task)
        for part, size in memory.items():
            writer.add_scalar(f"memory_mib/{part}", size / 2**20, task)
        writer.flush()

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()


def run_tasks(
    model: Model,
    tasks: list[list[str]],
    train: FeatureSet,
    test: FeatureSet,
    *,
    name: str | None = None,
    steps: Sequence[Step] = (),
    checkpoint: RunCheckpoint | None = None,
    on_task: OnTask | None = None,
) -> Run:
    """Learn and test the remaining tasks, resuming from `model` after the finished `steps`."""
    record, steps = model.record, list(steps)
    name = name or record.method
    tests = [of_classes(test, names) for names in tasks]
    test_clips, sizes = [len(clips) for clips in tests], [len(names) for names in tasks]
    if steps:
        log.info("%s, seed %d: resuming after task %d.", name, record.seed, len(steps))
    guesses: list[list[str]] = []
    for number, names in enumerate(tasks[len(steps) :], len(steps) + 1):
        began = time.perf_counter()
        task = of_classes(train, names)
        model = model.with_task(task, checkpoint.training if checkpoint else None)
        guesses = _guesses(model, tests[:number])
        row = [accuracy(t.labels, own) for t, own in zip(tests[:number], guesses, strict=True)]
        steps.append(Step(row, model.record.memory, time.perf_counter() - began))
        if checkpoint:
            checkpoint.save(model, steps)
        model = model.saved()
        now = step_accuracies([row], test_clips)[0]
        log.info("%s, seed %d, task %d/%d: %.1f%%", name, record.seed, number, len(tasks), now)
        if on_task:
            on_task(name, record.seed, number, now, model.record.memory)

    truth = [label for clips in tests for label in clips.labels]
    final = [label for own in guesses or _guesses(model, tests) for label in own]
    matrix = [step.accuracies for step in steps]
    accuracies = step_accuracies(matrix, test_clips)
    fields = {
        "name": name,
        "method": record.method,
        "preset": record.preset,
        "seed": record.seed,
        "class_order": [label for names in tasks for label in names],
        "task_sizes": sizes,
        "test_clips": test_clips,
        "accuracy_matrix": matrix,
        "step_accuracies": accuracies,
        "final_accuracy": accuracies[-1],
        "average_accuracy": average_accuracy(matrix, sizes),
        "average_accuracy_unweighted": average_accuracy(matrix),
        "average_incremental_accuracy": average_incremental_accuracy(matrix, test_clips),
        "backward_forgetting": backward_forgetting(matrix, sizes),
        "per_class": accuracy_by_class(truth, final),
        "confusions": confusions(truth, final),
        "memory": steps[-1].memory,
        "memory_by_task": [step.memory for step in steps],
        "seconds": sum(step.seconds for step in steps),
        "settings": shown_settings(record, train),
        "diagnostics": diagnose(model, tests),
        "fingerprint": checkpoint.fingerprint if checkpoint else "",
        "backbone": record.source.backbone,
        "selector_accuracy": selector_accuracy(model, *tests),
        "zero_shot_accuracy": _zero_shot_accuracy(model, tests),
    }
    return Run.model_validate(fields)


def of_classes(data: FeatureSet, names: list[str]) -> FeatureSet:
    wanted = set(names)
    return data.select([row for row, label in enumerate(data.labels) if label in wanted])


def _guesses(model: Model, tests: list[FeatureSet]) -> list[list[str]]:
    return [best_labels(model, clips) for clips in tests]


def _zero_shot_accuracy(model: Model, tests: list[FeatureSet]) -> float | None:
    if not method_settings(model.record).needs().text:
        return None
    chunks = (clips.features[rows] for clips in tests for rows in in_chunks(np.arange(len(clips))))
    zero_shot = ZeroShot(model.record)
    scores = (zero_shot.scores(features, model.names) for features in chunks)
    guesses = [model.names[best] for own in scores for best in own.argmax(1)]
    return accuracy([label for clips in tests for label in clips.labels], guesses)


def _file_name(name: str) -> str:
    """Return a safe file name. One that had to be changed gets a hash, to keep it unique."""
    plain = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40].rstrip("-")
    if name and plain == name:
        return name
    return f"{plain}_{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"
