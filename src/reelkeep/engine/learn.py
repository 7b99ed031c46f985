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
from reelkeep.engine.configure import method_settings, ready_to_learn, require_video
from reelkeep.engine.correct import relabelled
from reelkeep.engine.cross_validate import Validation, cross_validate
from reelkeep.engine.edit import task_of
from reelkeep.engine.kept import keeping, kept_sets, without_kept
from reelkeep.engine.ledger import with_checksums, with_groups
from reelkeep.engine.match import labels_for_learning, new_rows, warn_of_names
from reelkeep.engine.predict import Scorer
from reelkeep.engine.recall import known_by_name
from reelkeep.engine.rejection import calibrated
from reelkeep.engine.restore import (
    is_additive,
    require_additive,
    restore,
    restore_additive,
    snapshot_of,
)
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


class Choices(NamedTuple):
    """The options of `Learner.learn`."""

    skip_bad: bool = False
    relabel: bool = False
    keep_features: bool | None = None
    cross_validate: bool = True


def learn_from(
    snapshot: Snapshot, source: FeatureSource, offered: DataSet, choices: Choices
) -> Learned:
    """Resolve the source, encode the clips that are new to the model, and run the method."""
    if choices.relabel or choices.keep_features:
        action = "relabel clips" if choices.relabel else "use kept features"
        require_additive(snapshot.record, action)
    require_video(snapshot.record, offered)
    source, known = source.resolved_for(offered), snapshot.record.names
    source.require_views(offered)
    names = sorted({*known, *offered.labels} - {""})
    record = ready_to_learn(snapshot.record.changed(source=source.spec), offered, names)

    offered = labels_for_learning(record, known_by_name(record, source.identify(offered)))
    warn_of_names(sorted(set(offered.labels) - {"", *known}), known)
    before, moved = Snapshot(record, snapshot.state), 0
    if choices.relabel:
        before, moved = relabelled(before, source, offered)
    new = offered.select(new_rows(before.record, offered))
    if record.source.settings.adapter and not record.tasks and isinstance(new, ClipSet):
        before, source = adapt(record, source, source.usable(new, choices.skip_bad))
    if len(new) and method_settings(record).needs().keeps_frames:
        log.warning("%s keeps pictures from the videos in the model's folder.", record.method)
    task = with_lengths(source.features(new, augment=True, skip_bad=choices.skip_bad))
    if not len(task) and len(offered) == len(new):
        raise DataError(f"{offered.source}: none of the clips can be used.")

    after, checkpoints = _with_task(before, source, task)
    after = Snapshot(
        with_groups(after.record, zip(offered.hashes, offered.groups, strict=True)), after.state
    )
    if choices.keep_features is False and after.kept is not None:
        after = without_kept(after)
    elif choices.keep_features or after.kept is not None:
        after = keeping(after, source, [task, offered])
    validation = Validation({})
    if choices.cross_validate and method_class(record.method).cheap_to_learn:
        validation = _validated(before, after, task, source)
    if task.clips and all(spec.per_frame for spec in source.encoders):
        _suggest_video_encoders(validation.classes)
    report = LearnReport(
        learned=len(task),
        skipped=max(len(offered) - len(new) - moved, 0),
        per_class=dict(sorted(Counter(task.labels).items())),
        new_classes=tuple(name for name in after.record.names if name not in known),
        problems=task.problems,
        cross_validation=validation.classes,
        suspects=validation.suspects,
        relabelled=moved,
    )
    return Learned(after, source.with_spec(after.record.source), report, checkpoints)


def _with_task(
    before: Snapshot, source: FeatureSource, task: FeatureSet
) -> tuple[Snapshot, Checkpoints]:
    if not len(task):
        return before, Checkpoints()
    checkpoints = task_checkpoints(before, task, source.device, source.cache_folder(TRAINING))
    after = calibrated(learn_task(before, task, source.device, source.progress, checkpoints), task)
    if is_additive(after.record):
        after = Snapshot(with_checksums(after.record, task), after.state)
    return after, checkpoints


def _validated(
    before: Snapshot, after: Snapshot, task: FeatureSet, source: FeatureSource
) -> Validation:
    """Cross-validate the task's clips, or else all whose features the model keeps."""
    record = after.record

    def taken_out(fold: list[FeatureSet]) -> Scorer:
        method = restore_additive(after)
        for data in fold:
            method.unlearn(task_of(record, data))
        return Scorer(snapshot_of(method, record, after), source.device)

    def left_out(fold: list[FeatureSet]) -> Scorer:
        held = {key for data in fold for key in zip(data.labels, data.hashes, strict=True)}
        keys = enumerate(zip(task.labels, task.hashes, strict=True))
        rest = task.select([row for row, key in keys if key not in held])
        learned = learn_task(before, rest, source.device, Progress()) if len(rest) else before
        return Scorer(learned, source.device)

    sets = kept_sets(after) or ([task] if len(task) else [])
    without = taken_out if is_additive(record) else left_out
    return cross_validate(record, sets, without, source.progress)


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
    lengths, places = data.seconds or (0,) * len(data), data.places or (None,) * len(data)
    for label, key, seconds, place in zip(data.labels, data.hashes, lengths, places, strict=True):
        added[label].append(LearnedClip(key, index, seconds=round(seconds, 3) or None, place=place))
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
