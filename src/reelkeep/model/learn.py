"""Learn one task: from a user's data to the next state of a model."""

import logging
import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelkeep.core.errors import DataError
from reelkeep.core.files import CLIP_DIGITS, arrays_hash, digest
from reelkeep.core.progress import Progress
from reelkeep.core.results import HeldOut, LearnReport, TaskInfo
from reelkeep.core.version import VERSION
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet, mapped
from reelkeep.data.identity import with_lengths
from reelkeep.data.sources import DataSet, take_split
from reelkeep.encoders.cache import TRAINING
from reelkeep.encoders.encoder import choose_device
from reelkeep.encoders.registry import DEFAULT_BACKBONE
from reelkeep.encoders.source import FeatureSource
from reelkeep.encoders.views import ClipFrames, augmented_views
from reelkeep.inference.predictor import Scorer
from reelkeep.model.clip_features import GIVE_VIDEOS, as_feature_sets, known_by_name, recall
from reelkeep.model.clip_records import (
    groups_meant,
    labels_for_learning,
    new_rows,
    require_one_label_each,
    warn_of_names,
    with_checksums,
    with_groups,
)
from reelkeep.model.configure import method_settings, ready_to_learn, require_video
from reelkeep.model.correct import corrections_by
from reelkeep.model.corrected_ranges import GivenRanges
from reelkeep.model.cross_validate import Validation, cross_validate
from reelkeep.model.edit import task_of
from reelkeep.model.kept_features import rounded
from reelkeep.model.model import ClassRecord, LearnedClip, Snapshot
from reelkeep.model.registry import method_class
from reelkeep.model.rejection import calibrated
from reelkeep.model.restore import (
    is_additive,
    require_additive,
    restore,
    restore_additive,
    snapshot_of,
)
from reelkeep.research.adapter import adapt
from reelkeep.research.methods.task import Task
from reelkeep.research.training.resume import Checkpoints, checkpoints_in

log = logging.getLogger(__name__)


def keeping(
    snapshot: Snapshot, source: FeatureSource, task: FeatureSet, offered: DataSet
) -> Snapshot:
    """Keep what the model's `keep_features` asks for, after it has learned `task` of `offered`."""
    record = snapshot.record
    if record.keep_features is False:
        return snapshot.without_kept()
    if record.keep_features or isinstance(offered, ClipSet):
        hashes = {full[:CLIP_DIGITS] for full in (offered if record.keep_features else task).hashes}
        lessons = [lesson for lesson in record.lessons if lesson.clip.short_hash in hashes]
        found = recall(snapshot, source, lessons, [task, offered], GIVE_VIDEOS)
        snapshot = snapshot.with_kept(snapshot.kept | found)
    elif len(task) and os.path.isfile(task.source):  # noqa: PTH113
        path = {len(record.tasks) - 1: os.path.abspath(task.source)}  # noqa: PTH100
        snapshot = snapshot.changed(feature_files=record.feature_files | path)
    return _named(snapshot, offered)


def _named(snapshot: Snapshot, offered: DataSet) -> Snapshot:
    """Give the clips whose features are kept the names that they have in `offered`."""
    ids = offered.ids
    if isinstance(offered, ClipSet):
        ids = [clip.named(clip.shown_path or str(clip.path)) for clip in offered.clips]
    pairs = zip(offered.hashes[::-1], ids[::-1], strict=True)
    names = {full[:CLIP_DIGITS]: name for full, name in pairs}

    def named(_: str, clip: LearnedClip) -> LearnedClip:
        name = clip.features_key in snapshot.kept and names.get(clip.short_hash)
        return clip._replace(name=name) if name else clip

    return snapshot.with_record(snapshot.record.with_notes(named))


POOR_ACCURACY = 80
MOST_CLIPS_VALIDATED = 2000


class Learned(NamedTuple):
    """The `checkpoints` are to be discarded once the snapshot is saved."""

    snapshot: Snapshot
    source: FeatureSource
    report: LearnReport
    checkpoints: Checkpoints


class Choices(NamedTuple):
    """The options of `Learner.learn`."""

    skip_bad: bool = False
    relabel: bool = True
    keep_features: bool | None = None
    cross_validate: bool = True


def learn_from(
    snapshot: Snapshot, source: FeatureSource, data: DataSet, choices: Choices
) -> Learned:
    """Resolve the source, encode the training clips that are new, and run the method."""
    offered = take_split(data, "train")
    if choices.keep_features:
        require_additive(snapshot.record, "use kept features")
    require_video(snapshot.record, offered)
    source, known = source.resolved_for(offered), snapshot.record.names
    source.require_views(offered)
    names = sorted({*known, *offered.labels} - {""})
    record = ready_to_learn(snapshot.record.changed(source=source.spec), offered, names)

    data = known_by_name(record, source.identify(data))
    source.note_groups(data)
    require_one_label_each(data)
    offered = labels_for_learning(record, take_split(data, "train"))
    warn_of_names(sorted(set(offered.labels) - {"", *known}), known)
    groups, ranges = groups_meant(record, offered), GivenRanges(record, data)
    outdated, void = ranges.compared()
    corrections = corrections_by(record, offered, outdated, void)
    corrections.require_possible(record, offered.source, choices.relabel)
    before = snapshot.with_record(record)
    wrong = recall(before, source, corrections.lessons, [data], GIVE_VIDEOS)
    new = offered.select(new_rows(record, offered, void))
    if record.source.settings.adapter and not record.tasks and isinstance(new, ClipSet):
        before, source = adapt(record, source, source.usable(new, choices.skip_bad))
    if len(new) and method_settings(record).needs().keeps_frames:
        log.warning("%s keeps pictures from the videos in the model's folder.", record.method)
    task = with_lengths(source.features(new, augment=True, skip_bad=choices.skip_bad))
    if not len(task) and len(offered) == len(new):
        raise DataError("none of the clips can be used.", input=offered.source)

    if unusable := {full[:CLIP_DIGITS] for full in set(new.hashes) - set(task.hashes)}:
        corrections = corrections_by(record, offered, outdated & ranges.compared(unusable)[0], void)

    after, checkpoints = _with_task(before, source, task)
    after = corrections.applied_to(after, wrong)
    noted = ranges.noted_in(after.record, void)
    noted = with_groups(noted, zip(offered.hashes, groups, strict=True))
    if choices.keep_features is not None:
        noted = noted.changed(keep_features=choices.keep_features)
    after = after.with_record(noted)
    if is_additive(noted):
        after = keeping(after, source, task, offered)
    validation = Validation({})
    if choices.cross_validate and method_class(record.method).cheap_to_learn:
        validation = _validated(before, after, task, offered, source)
    if task.clips and all(spec.per_frame for spec in source.encoders):
        _suggest_video_encoders(validation.classes)
    moved = len({clip.short_hash for _, clip in corrections.moved})
    report = LearnReport(
        learned=len(task),
        skipped=max(len(offered) - len(new) - moved, 0),
        per_class=dict(sorted(Counter(task.labels).items())),
        new_classes=tuple(name for name in after.record.names if name not in known),
        problems=task.problems,
        cross_validation=validation.classes,
        suspects=validation.suspects,
        relabelled=moved,
        moves=corrections.moves,
        replaced=dict(sorted(Counter(label for label, _ in corrections.replaced).items())),
    )
    return Learned(after, source.with_spec(after.record.source), report, checkpoints)


def _with_task(
    before: Snapshot, source: FeatureSource, task: FeatureSet
) -> tuple[Snapshot, Checkpoints]:
    if not len(task):
        return before, Checkpoints()
    checkpoints = task_checkpoints(before, task, source.device, source.cache_folder(TRAINING))
    additive = is_additive(before.record)
    data = _rounded(task) if additive else task
    after = calibrated(learn_task(before, data, source.device, source.progress, checkpoints), data)
    return after.with_record(with_checksums(after.record, task)) if additive else after, checkpoints


def _rounded(task: FeatureSet) -> FeatureSet:
    return replace(task, features=mapped(rounded, task.features), views=mapped(rounded, task.views))


def _validated(
    before: Snapshot, after: Snapshot, task: FeatureSet, offered: DataSet, source: FeatureSource
) -> Validation:
    """Cross-validate the task's clips, and those whose features the model keeps.

    Of a large model's kept clips, only the `offered` ones count, so that a small task stays quick.
    """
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

    kept = [lesson for lesson in record.lessons if lesson.clip.features_key in after.kept]
    if len(kept) > MOST_CLIPS_VALIDATED:
        given = {full[:CLIP_DIGITS] for full in offered.hashes}
        kept = [lesson for lesson in kept if lesson.clip.short_hash in given]
    sets, hashes = as_feature_sets(kept, after.kept), {clip.hash for _, clip in kept}
    if rows := [row for row, full in enumerate(task.hashes) if full not in hashes]:
        sets.append(_rounded(task.select(rows)) if is_additive(record) else task)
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
            DEFAULT_BACKBONE,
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
    return checkpoints_in(folder, digest(VERSION, record.identity(), state, task), data.hashes)
