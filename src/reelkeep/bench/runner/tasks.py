"""Running one method through one sequence of tasks."""

import logging
import time
from collections.abc import Callable, Sequence

import numpy as np

from reelkeep.bench.request import shown_settings
from reelkeep.bench.results import metrics
from reelkeep.bench.results.schema import Run
from reelkeep.bench.runner.checkpoint import RunCheckpoint, Step
from reelkeep.bench.runner.diagnostics import diagnose
from reelkeep.core.arrays import in_chunks
from reelkeep.core.progress import Progress
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.configure import method_settings
from reelkeep.engine.learn import learn_task, task_checkpoints
from reelkeep.engine.metrics import accuracy, accuracy_by_class
from reelkeep.engine.predict import Scorer
from reelkeep.storage.snapshot import Snapshot

log = logging.getLogger(__name__)


OnTask = Callable[[str, int, int, float, dict[str, int]], None]
"""Called with the run's name and seed, the task's number from 1, its step accuracy and memory."""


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
    checkpoint: RunCheckpoint | None = None,
    on_task: OnTask | None = None,
) -> Run:
    """Learn and test the remaining tasks, resuming from `snapshot` after the finished `steps`."""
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
        "average_accuracy": metrics.average_accuracy(matrix, sizes),
        "average_accuracy_unweighted": metrics.average_accuracy(matrix),
        "average_incremental_accuracy": metrics.average_incremental_accuracy(matrix, test_clips),
        "backward_forgetting": metrics.backward_forgetting(matrix, sizes),
        "per_class": accuracy_by_class(truth, final),
        "confusions": metrics.confusions(truth, final),
        "memory": steps[-1].memory,
        "memory_by_task": [step.memory for step in steps],
        "seconds": sum(step.seconds for step in steps),
        "settings": shown_settings(record, train),
        "diagnostics": diagnose(snapshot, tests, device),
        "fingerprint": checkpoint.fingerprint if checkpoint else "",
        "backbone": record.source.backbone,
        "selector_accuracy": scorer.selector_accuracy(*tests),
        "zero_shot_accuracy": zero_shot_accuracy(scorer, tests),
    }
    return Run.model_validate(fields)


def _guesses(scorer: Scorer, tests: list[FeatureSet]) -> list[list[str]]:
    return [scorer.labels(clips) for clips in tests]


def zero_shot_accuracy(scorer: Scorer, tests: list[FeatureSet]) -> float | None:
    if not method_settings(scorer.record).needs().text:
        return None
    chunks = (clips.features[rows] for clips in tests for rows in in_chunks(np.arange(len(clips))))
    scores = (scorer.zero_shot.scores(features, scorer.names) for features in chunks)
    guesses = [scorer.names[best] for own in scores for best in own.argmax(1)]
    return accuracy([label for clips in tests for label in clips.labels], guesses)
