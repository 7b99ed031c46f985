"""Edit a model: add or take out single clips, and drop or join classes."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.text import counted
from reelkeep.data.feature_set import FeatureSet
from reelkeep.model.clip_features import as_feature_sets
from reelkeep.model.clip_records import with_lessons, without_former_names
from reelkeep.model.kept_features import KeptFeatures
from reelkeep.model.model import FAMILIARITY, Lesson, Record, Snapshot
from reelkeep.model.rejection import Familiarity
from reelkeep.model.restore import restore, restore_additive, snapshot_of
from reelkeep.research.methods.base import Method
from reelkeep.research.methods.task import Task

log = logging.getLogger(__name__)


def without_label(snapshot: Snapshot, name: str, device: str) -> Snapshot:
    """Drop a class without its clips' features. What they added to the shared parts stays."""
    record = with_lessons(snapshot.record, (e for e in snapshot.record.lessons if e.label != name))
    return _tidied(restore(snapshot, device), Familiarity.of(snapshot), record, snapshot)


def with_classes_joined(snapshot: Snapshot, name: str, into: str) -> Snapshot:
    """Return the model as if it had learned the clips of one class under another's name."""
    before, method = snapshot.record, restore_additive(snapshot)
    lessons = (Lesson(into if label == name else label, clip) for label, clip in before.lessons)
    labels = before.names.index(name), before.names.index(into)
    method.join(*labels)
    familiarity = Familiarity.of(snapshot).joined(*labels)
    return _tidied(method, familiarity, with_lessons(before, lessons), snapshot)


def with_clips_changed(
    snapshot: Snapshot,
    features: KeptFeatures,
    removed: Sequence[Lesson],
    added: Sequence[Lesson] = (),
) -> Snapshot:
    """Return the model as if it had never learned `removed`, and had learned `added`."""
    before, gone = snapshot.record, set(removed)
    record = with_lessons(before, [*(each for each in before.lessons if each not in gone), *added])
    if not record.lessons:
        raise DataError(
            "These are all of the model's clips, so the model is left as it was.",
            "Delete its folder instead.",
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
    tasks = {clip.task for _, clip in record.lessons}
    files = {task: path for task, path in record.feature_files.items() if task in tasks}
    record = record.changed(classes=tuple(classes), feature_files=files)
    before = before.with_kept(before.kept.only(clip.features_key for _, clip in record.lessons))
    return snapshot_of(method, record, before.with_part(FAMILIARITY, familiarity.arrays()))
