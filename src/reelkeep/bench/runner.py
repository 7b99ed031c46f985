"""One method through one sequence of tasks."""

import logging
import time
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from reelkeep.bench.metrics import backward_forgetting, step_accuracies
from reelkeep.core.progress import Progress
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.accuracy import accuracy
from reelkeep.engine.steps import Scorer, learn_task
from reelkeep.storage.snapshot import Record, Snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """An entry of `runs` in results.json. `seconds` leaves out the encoding of clips."""

    method: str
    preset: str
    seed: int
    class_order: list[str]
    task_sizes: list[int]
    accuracy_matrix: list[list[float]]
    step_accuracies: list[float]
    final_accuracy: float
    average_incremental_accuracy: float
    backward_forgetting: float
    memory: dict[str, int]
    seconds: float
    settings: dict[str, Any]


def of_classes(data: FeatureSet, names: list[str]) -> FeatureSet:
    wanted = set(names)
    return data.select([row for row, label in enumerate(data.labels) if label in wanted])


def run_tasks(
    record: Record,
    tasks: list[list[str]],
    train: FeatureSet,
    test: FeatureSet,
    device: str,
    progress: Progress,
) -> Run:
    began = time.perf_counter()
    snapshot, tests = Snapshot(record), [of_classes(test, names) for names in tasks]
    test_clips = [len(clips) for clips in tests]
    matrix: list[list[float]] = []
    for number, names in enumerate(tasks, 1):
        snapshot = learn_task(snapshot, of_classes(train, names), device, progress)
        scorer = Scorer(snapshot, device)
        matrix.append([accuracy(t.labels, scorer.labels(t.features)) for t in tests[:number]])
        now = step_accuracies(matrix, test_clips)[-1]
        log.info(
            "%s, seed %d, task %d/%d: %.1f%%", record.method, record.seed, number, len(tasks), now
        )
    steps, sizes = step_accuracies(matrix, test_clips), [len(names) for names in tasks]
    return Run(
        method=record.method,
        preset=record.preset,
        seed=record.seed,
        class_order=[name for names in tasks for name in names],
        task_sizes=sizes,
        accuracy_matrix=matrix,
        step_accuracies=steps,
        final_accuracy=steps[-1],
        average_incremental_accuracy=fmean(steps),
        backward_forgetting=backward_forgetting(matrix, sizes),
        memory=snapshot.record.memory,
        seconds=time.perf_counter() - began,
        settings=record.settings | record.features.model_dump(),
    )
