"""Edit a model: forget a class, and add or take out single clips."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from reelkeep.core.arrays import Arrays
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.text import counted
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.ledger import with_lessons, without_former_names
from reelkeep.engine.match import known_label
from reelkeep.engine.recall import as_feature_sets
from reelkeep.engine.rejection import Familiarity
from reelkeep.engine.restore import restore, restore_additive, snapshot_of
from reelkeep.methods.base import Method
from reelkeep.methods.task import Task
from reelkeep.storage.snapshot import FAMILIARITY, KEPT, Lesson, Record, Snapshot

log = logging.getLogger(__name__)


def without_class(snapshot: Snapshot, name: str, device: str) -> Snapshot:
    """Remove a class. Those of its clips whose features the model keeps are taken out exactly."""
    name = snapshot.record.names[known_label(snapshot.record, name)]
    if len(snapshot.record.classes) == 1:
        raise DataError(
            f"{name!r} is the model's last class, so the model is left as it was. Delete its "
            "folder instead."
        )
    kept = snapshot.kept or {}
    own = [lesson for lesson in snapshot.record.lessons if lesson.label == name]
    if exact := [lesson for lesson in own if lesson.clip.features_key in kept]:
        snapshot = with_clips_changed(snapshot, kept, removed=exact)
    if name not in snapshot.record.names:
        return snapshot
    record = with_lessons(snapshot.record, (e for e in snapshot.record.lessons if e.label != name))
    return _tidied(restore(snapshot, device), Familiarity.of(snapshot), record, snapshot)


def with_clips_changed(
    snapshot: Snapshot,
    features: Arrays,
    removed: Sequence[Lesson],
    added: Sequence[Lesson] = (),
) -> Snapshot:
    """Return the model as if it had never learned `removed`, and had learned `added`."""
    before, gone = snapshot.record, set(removed)
    record = with_lessons(before, [*(each for each in before.lessons if each not in gone), *added])
    if not record.lessons:
        raise DataError(
            "These are all of the model's clips, so the model is left as it was. Delete its folder "
            "instead."
        )
    if unrecorded := {clip.hash for _, clip in removed if clip.views is None}:
        log.warning(
            "The model learned %s in format version 1, which did not record enough to take them "
            "out exactly. The scores are exact unless the settings views or flip have changed "
            "since, and the threshold of rejection is an estimate.",
            counted(len(unrecorded), "such clip"),
        )
    method, familiarity = restore_additive(snapshot), Familiarity.of(snapshot)
    # A class of an early model may have clips, its first ones, that rejection never counted.
    calibrated = {
        Lesson(entry.name, clip)
        for entry, count in zip(before.classes, familiarity.counts, strict=True)
        for clip in entry.clips[len(entry.clips) - count :]
    }
    familiarity = familiarity.grown(len(record.classes))
    for data in as_feature_sets(added, features):
        method.learn(task_of(record, data))
        familiarity = familiarity.with_clips(data, record.names)
    for data in as_feature_sets(removed, features):
        method.unlearn(task_of(record, data))
    for data in as_feature_sets([each for each in removed if each in calibrated], features):
        familiarity = familiarity.with_clips(data, record.names, sign=-1)
    return _tidied(method, familiarity, record, snapshot)


def task_of(record: Record, data: FeatureSet) -> Task:
    """Present clips of the record's classes to an additive method that has learned before."""
    number = {name: label for label, name in enumerate(record.names)}
    labels = np.array([number[name] for name in data.labels])
    counts = np.array([len(entry.clips) for entry in record.classes])
    return Task(len(record.tasks), labels, counts, record.seed, Progress(), data)


def _tidied(
    method: Method[Any], familiarity: Familiarity, record: Record, before: Snapshot
) -> Snapshot:
    """Take a snapshot without the classes that have no clips, and the features of no clip."""
    emptied = [label for label, entry in enumerate(record.classes) if not entry.clips]
    for label in reversed(emptied):
        method.forget(label)
        familiarity = familiarity.without_class(label)
    classes = (without_former_names(e, *record.names) for e in record.classes if e.clips)
    record = record.changed(classes=tuple(classes))
    if before.kept is not None:
        needed = before.kept.keys() & {clip.features_key for _, clip in record.lessons}
        before = before.with_part(KEPT, {key: before.kept[key] for key in sorted(needed)})
    return snapshot_of(method, record, before.with_part(FAMILIARITY, familiarity.arrays()))
