"""One method through one sequence of tasks."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from reelkeep.bench import metrics
from reelkeep.bench.by_name import zero_shot_accuracy
from reelkeep.bench.checkpoint import Checkpoint, Step
from reelkeep.bench.diagnostics import diagnose
from reelkeep.bench.fitting import shown_settings
from reelkeep.core.progress import Progress
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.accuracy import accuracy, accuracy_by_class
from reelkeep.engine.scorer import Scorer
from reelkeep.engine.steps import learn_task, task_checkpoints
from reelkeep.storage.snapshot import Snapshot

log = logging.getLogger(__name__)

OnTask = Callable[[str, int, int, float, dict[str, int]], None]
"""Called with the run's name and seed, the task's number from 1, its step accuracy and memory."""


@dataclass(frozen=True)
class Run:
    """An entry of `runs` in results.json. `seconds` leaves out the encoding of clips."""

    name: str
    method: str
    preset: str
    seed: int
    class_order: list[str]
    task_sizes: list[int]
    test_clips: list[int]
    accuracy_matrix: list[list[float]]
    step_accuracies: list[float]
    final_accuracy: float
    average_accuracy: float
    average_accuracy_unweighted: float
    average_incremental_accuracy: float
    backward_forgetting: float
    per_class: dict[str, float]
    confusions: list[tuple[str, str, int]]
    memory: dict[str, int]
    memory_by_task: list[dict[str, int]]
    seconds: float
    settings: dict[str, Any]
    published: dict[str, Any] | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    backbone: str | None = None
    selector_accuracy: float | None = None
    zero_shot_accuracy: float | None = None


def of_classes(data: FeatureSet, names: list[str]) -> FeatureSet:
    wanted = set(names)
    return data.select([row for row, label in enumerate(data.labels) if label in wanted])


def run_tasks(
    snapshot: Snapshot,
    tasks: list[list[str]],
    train: FeatureSet,
    test: FeatureSet,
    device: str,
    progress: Progress,
    *,
    name: str | None = None,
    steps: Sequence[Step] = (),
    checkpoint: Checkpoint | None = None,
    on_task: OnTask | None = None,
) -> Run:
    """Go on from the `snapshot` that the finished `steps` left. Each task is saved."""
    record, steps = snapshot.record, list(steps)
    name = name or record.method
    tests = [of_classes(test, names) for names in tasks]
    test_clips, sizes = [len(clips) for clips in tests], [len(names) for names in tasks]
    if steps:
        log.info("%s, seed %d: resuming after task %d.", name, record.seed, len(steps))
    guesses: list[list[str]] = []
    for number, names in enumerate(tasks[len(steps) :], len(steps) + 1):
        began = time.perf_counter()
        task = of_classes(train, names)
        folder = checkpoint.training if checkpoint else None
        unfinished = task_checkpoints(snapshot, task, device, folder)
        snapshot = learn_task(snapshot, task, device, progress, unfinished)
        guesses = _guesses(Scorer(snapshot, device, progress), tests[:number])
        row = [accuracy(t.labels, own) for t, own in zip(tests[:number], guesses, strict=True)]
        steps.append(Step(row, snapshot.record.memory, time.perf_counter() - began))
        if checkpoint:
            checkpoint.save(snapshot, steps)
        unfinished.discard()
        now = metrics.step_accuracies([row], test_clips)[0]
        log.info("%s, seed %d, task %d/%d: %.1f%%", name, record.seed, number, len(tasks), now)
        if on_task:
            on_task(name, record.seed, number, now, snapshot.record.memory)

    scorer = Scorer(snapshot, device, progress)
    truth = [label for clips in tests for label in clips.labels]
    final = [label for own in guesses or _guesses(scorer, tests) for label in own]
    matrix = [step.accuracies for step in steps]
    accuracies = metrics.step_accuracies(matrix, test_clips)
    return Run(
        name=name,
        method=record.method,
        preset=record.preset,
        seed=record.seed,
        class_order=[label for names in tasks for label in names],
        task_sizes=sizes,
        test_clips=test_clips,
        accuracy_matrix=matrix,
        step_accuracies=accuracies,
        final_accuracy=accuracies[-1],
        average_accuracy=metrics.average_accuracy(matrix, sizes),
        average_accuracy_unweighted=metrics.average_accuracy(matrix),
        average_incremental_accuracy=metrics.average_incremental_accuracy(matrix, test_clips),
        backward_forgetting=metrics.backward_forgetting(matrix, sizes),
        per_class=accuracy_by_class(truth, final),
        confusions=metrics.confusions(truth, final),
        memory=steps[-1].memory,
        memory_by_task=[step.memory for step in steps],
        seconds=sum(step.seconds for step in steps),
        settings=shown_settings(record, train),
        diagnostics=diagnose(snapshot, tests, device),
        fingerprint=checkpoint.fingerprint if checkpoint else "",
        backbone=record.backbone,
        selector_accuracy=scorer.selector_accuracy(*tests),
        zero_shot_accuracy=zero_shot_accuracy(scorer, tests),
    )


def _guesses(scorer: Scorer, tests: list[FeatureSet]) -> list[list[str]]:
    return [scorer.labels(clips) for clips in tests]
