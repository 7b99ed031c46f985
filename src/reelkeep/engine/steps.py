"""Learning a task, and restoring a method from a snapshot."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np

from reelkeep.backbones.device import choose_device
from reelkeep.core.arrays import Floats
from reelkeep.core.progress import Progress
from reelkeep.core.results import TaskInfo
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.stored_rows import Rows
from reelkeep.engine.setup import method_settings
from reelkeep.methods.base import Method
from reelkeep.methods.registry import method_class
from reelkeep.methods.scoring import score
from reelkeep.methods.task import Task
from reelkeep.storage.snapshot import HASH_DIGITS, ClassRecord, Snapshot


def restore(snapshot: Snapshot, device: str) -> Method[Any]:
    record = snapshot.record
    assert record.shape is not None
    method = method_class(record.method)(
        method_settings(record), record.shape, choose_device(device)
    )
    if record.tasks:
        method.load_state(snapshot.state)
    return method


def learn_task(snapshot: Snapshot, data: FeatureSet, device: str, progress: Progress) -> Snapshot:
    """The snapshot after one more task. The one given stays as it is."""
    record = snapshot.record
    added = defaultdict(list)
    for label, clip in zip(data.labels, data.hashes, strict=True):
        added[label].append(clip[:HASH_DIGITS])
    earlier = {entry.name: entry.clips for entry in record.classes}
    earlier |= dict.fromkeys(sorted(added.keys() - earlier.keys()), ())
    number = {name: i for i, name in enumerate(earlier)}

    method = restore(snapshot, device)
    labels = np.array([number[label] for label in data.labels])
    counts = np.array([len(clips) for clips in earlier.values()])
    method.learn(Task(len(record.tasks), labels, counts, record.seed, progress, data))

    classes = (
        ClassRecord(name=name, clips=(*old, *added.get(name, ()))) for name, old in earlier.items()
    )
    record = record.changed(
        classes=tuple(classes),
        tasks=(*record.tasks, TaskInfo(tuple(sorted(added)), len(data))),
        memory=asdict(method.memory()),
    )
    return Snapshot(record, method.state())


class Scorer:
    """A snapshot, ready to predict."""

    def __init__(self, snapshot: Snapshot, device: str) -> None:
        method = restore(snapshot, device)
        # In the order of their names, so that a tie does not depend on the order of learning.
        self.names = sorted(snapshot.record.names)
        self._columns = np.argsort(np.array(snapshot.record.names, object))
        self._predictor, self._device = method.predictor(), method.device

    def scores(self, features: Rows) -> Floats:
        """Probabilities (clips, classes), for the classes in `names`."""
        if not len(features):
            return np.empty((0, len(self.names)))
        return score(self._predictor, features, self._device)[:, self._columns]

    def labels(self, features: Rows) -> list[str]:
        return [self.names[best] for best in self.scores(features).argmax(1)]
