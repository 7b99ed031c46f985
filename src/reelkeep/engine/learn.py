"""Learn one task: from a user's data to the model's next snapshot."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelkeep.backbones.device import choose_device
from reelkeep.backbones.registry import MOVEMENT_BACKBONE
from reelkeep.core.digests import arrays_hash, digest
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.results import HeldOut, LearnReport, TaskInfo
from reelkeep.core.version import VERSION
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import with_lengths
from reelkeep.data.sources import DataSet
from reelkeep.engine.adapt import adapt
from reelkeep.engine.configure import method_settings, ready_to_learn
from reelkeep.engine.cross_validate import cross_validate
from reelkeep.engine.match import labels_for_learning, new_rows, warn_of_names
from reelkeep.engine.predict import Scorer
from reelkeep.engine.rejection import calibrated
from reelkeep.engine.restore import restore, snapshot_of
from reelkeep.features.cache import TRAINING
from reelkeep.features.source import FeatureSource
from reelkeep.features.views import ClipFrames, augmented_views
from reelkeep.methods.registry import method_class
from reelkeep.methods.task import Task
from reelkeep.storage.snapshot import ClassRecord, LearnedClip, Snapshot
from reelkeep.training.resume import Checkpoints, checkpoints_in

log = logging.getLogger(__name__)

POOR_ACCURACY = 80


class Learned(NamedTuple):
    """The `checkpoints` are to be discarded once the snapshot is saved."""

    snapshot: Snapshot
    source: FeatureSource
    report: LearnReport
    checkpoints: Checkpoints


def learn_from(
    snapshot: Snapshot, source: FeatureSource, offered: DataSet, skip_bad: bool
) -> Learned:
    """Resolve the source, encode the clips that are new to the model, and run the method."""
    source, known = source.resolved_for(offered), snapshot.record.names
    source.require_views(offered)
    names = sorted({*known, *offered.labels} - {""})
    record = ready_to_learn(snapshot.record.changed(source=source.spec), offered, names)

    offered = labels_for_learning(record, source.identify(offered))
    warn_of_names(sorted(set(offered.labels) - {"", *known}), known)
    new, before = offered.select(new_rows(record, offered)), Snapshot(record, snapshot.state)
    if record.source.settings.adapter and not record.tasks and isinstance(new, ClipSet):
        before, source = adapt(record, source, source.usable(new, skip_bad))
    if len(new) and method_settings(record).needs().keeps_frames:
        log.warning("%s keeps pictures from the videos in the model's folder.", record.method)
    task = with_lengths(source.features(new, augment=True, skip_bad=skip_bad))
    skipped = len(offered) - len(new)
    if not len(task) and not skipped:
        raise DataError(f"{offered.source}: none of the clips can be used.")

    after, checkpoints, held_out = before, Checkpoints(), dict[str, HeldOut]()
    if len(task):
        device, progress = source.device, source.progress
        checkpoints = task_checkpoints(before, task, device, source.cache_folder(TRAINING))
        after = calibrated(learn_task(before, task, device, progress, checkpoints), task)
        if method_class(record.method).cheap_to_learn:
            held_out = cross_validate(
                task,
                known,
                lambda clips: Scorer(learn_task(before, clips, device, Progress()), device),
                progress,
            )
    if task.clips and all(spec.per_frame for spec in source.encoders):
        _suggest_video_encoders(held_out)
    per_class = dict(sorted(Counter(task.labels).items()))
    new_classes = tuple(after.record.names[len(known) :])
    report = LearnReport(len(task), skipped, per_class, new_classes, task.problems, held_out)
    return Learned(after, source.with_spec(after.record.source), report, checkpoints)


def _suggest_video_encoders(held_out: dict[str, HeldOut]) -> None:
    """Say so while the videos still exist, since another backbone cannot use these features."""
    clips = sum(each.clips for each in held_out.values())
    right = sum(each.accuracy * each.clips for each in held_out.values())
    if clips and right / clips < POOR_ACCURACY:
        log.warning(
            "Cross-validation got only %.0f%% right, with a backbone that sees single frames. If "
            "these classes differ by movement, keep the videos, and learn a new model with "
            "--backbone %s.",
            right / clips,
            MOVEMENT_BACKBONE,
        )


def learn_task(
    snapshot: Snapshot,
    data: FeatureSet,
    device: str,
    progress: Progress,
    checkpoints: Checkpoints | None = None,
) -> Snapshot:
    """Return the snapshot after one more task. The one given stays as it is."""
    record, source, index = snapshot.record, snapshot.record.source, len(snapshot.record.tasks)
    added = defaultdict(list)
    lengths = data.seconds or (0,) * len(data)
    for label, clip, seconds in zip(data.labels, data.hashes, lengths, strict=True):
        added[label].append(LearnedClip(clip, index, seconds=round(seconds, 3) or None))
    earlier = {entry.name: entry for entry in record.classes}
    earlier |= {name: ClassRecord(name=name) for name in sorted(added.keys() - earlier)}
    number = {name: label for label, name in enumerate(earlier)}

    method, frames = restore(snapshot, device), None
    if source.encoders and method.settings.needs().frames:
        views = augmented_views(source.settings.views, source.settings.flip)
        frames = ClipFrames(data.clips, source.encoders[0], views)
    labels = np.array([number[label] for label in data.labels])
    counts = np.array([len(entry.clips) for entry in earlier.values()])
    task = Task(index, labels, counts, record.seed, progress, data, tuple(earlier))
    method.learn(replace(task, checkpoints=checkpoints or Checkpoints(), _frames=frames))

    classes = (
        old.model_copy(update={"clips": (*old.clips, *added[name])}) if name in added else old
        for name, old in earlier.items()
    )
    tasks = (*record.tasks, TaskInfo(tuple(sorted(added)), len(data)))
    return snapshot_of(method, record.changed(classes=tuple(classes), tasks=tasks), snapshot)


def task_checkpoints(
    snapshot: Snapshot, data: FeatureSet, device: str, folder: Path | None
) -> Checkpoints:
    """Return checkpoints for a method that trains through the encoder. Others are too quick."""
    record = snapshot.record
    if folder is None or not method_settings(record).needs().frames:
        return Checkpoints()
    state = {name: arrays_hash(part) for name, part in snapshot.state.items()}
    task = data.labels, data.hashes, choose_device(device).type
    return checkpoints_in(folder, digest(VERSION, record.identity(), state, task))
