"""Learning a task, and restoring a method from a snapshot."""

from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from reelkeep.backbones.backbone import Backbone
from reelkeep.backbones.device import choose_device
from reelkeep.core.digests import arrays_hash, digest
from reelkeep.core.progress import Progress
from reelkeep.core.results import TaskInfo
from reelkeep.core.version import VERSION
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.checkpoints import checkpoints_in
from reelkeep.engine.needs import text_spec
from reelkeep.engine.setup import method_settings
from reelkeep.features.frames import ClipFrames
from reelkeep.features.views import augmented_views
from reelkeep.memory.accounting import stored_bytes
from reelkeep.methods.base import Method
from reelkeep.methods.registry import method_class
from reelkeep.methods.task import Task
from reelkeep.storage.snapshot import HASH_DIGITS, OWN_PARTS, ClassRecord, Record, Snapshot
from reelkeep.training.resume import Checkpoints


def restore(snapshot: Snapshot, device: str) -> Method[Any]:
    record, settings = snapshot.record, method_settings(snapshot.record)
    assert record.shape is not None
    method = method_class(record.method)(settings, record.shape, choose_device(device))
    if settings.needs().text or settings.needs().frames:
        method.backbone = Backbone(
            lambda: text_spec(record, record.method), method.device, record.features.clips_at_once
        )
    if record.tasks:
        method.load_state(
            {name: part for name, part in snapshot.state.items() if name not in OWN_PARTS}
        )
    return method


def snapshot_of(method: Method[Any], record: Record, before: Snapshot) -> Snapshot:
    """The method's state and memory, with the other parts that the model had `before`."""
    memory = method.memory()
    memory = replace(memory, semantic=memory.semantic + stored_bytes(before.adapter or {}))
    state = method.state() | {name: before.state[name] for name in before.state.keys() & OWN_PARTS}
    return Snapshot(record.changed(memory=asdict(memory)), state)


def task_checkpoints(
    snapshot: Snapshot, data: FeatureSet, device: str, folder: Path | None
) -> Checkpoints:
    """Only a method that trains through the encoder takes long enough to need them."""
    record = snapshot.record
    if folder is None or not method_settings(record).needs().frames:
        return Checkpoints()
    state = {name: arrays_hash(part) for name, part in snapshot.state.items()}
    task = data.labels, data.hashes, choose_device(device).type
    return checkpoints_in(folder, digest(VERSION, record.identity(), state, task))


def learn_task(
    snapshot: Snapshot,
    data: FeatureSet,
    device: str,
    progress: Progress,
    checkpoints: Checkpoints | None = None,
) -> Snapshot:
    """The snapshot after one more task. The one given stays as it is."""
    record = snapshot.record
    added = defaultdict(list)
    for label, clip in zip(data.labels, data.hashes, strict=True):
        added[label].append(clip[:HASH_DIGITS])
    lengths: dict[str, list[float]] = defaultdict(list)
    for label, seconds in zip(data.labels, data.seconds, strict=False):
        lengths[label] += [round(seconds, 3)] if seconds else []
    earlier = {entry.name: entry for entry in record.classes}
    earlier |= {name: ClassRecord(name=name, clips=()) for name in sorted(added.keys() - earlier)}
    number = {name: i for i, name in enumerate(earlier)}

    method, frames = restore(snapshot, device), None
    if record.spec and method.settings.needs().frames:
        views = augmented_views(record.features.views, record.features.flip)
        frames = ClipFrames(data.clips, record.spec, views)
    labels = np.array([number[label] for label in data.labels])
    counts = np.array([len(entry.clips) for entry in earlier.values()])
    task = Task(len(record.tasks), labels, counts, record.seed, progress, data, tuple(earlier))
    method.learn(replace(task, checkpoints=checkpoints or Checkpoints(), _frames=frames))

    classes = (
        old.with_clips(task.index, added[name], lengths[name]) if name in added else old
        for name, old in earlier.items()
    )
    record = record.changed(
        classes=tuple(classes), tasks=(*record.tasks, TaskInfo(tuple(sorted(added)), len(data)))
    )
    return snapshot_of(method, record, snapshot)
