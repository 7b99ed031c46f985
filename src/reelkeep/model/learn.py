"""Learn one task: from a user's data to the next state of a model."""

import logging
import os
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from reelkeep.core.errors import Command, DataError, Option, Remedy
from reelkeep.core.files import CLIP_DIGITS
from reelkeep.core.progress import Progress
from reelkeep.core.results import HeldOut, LearnReport
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet, mapped
from reelkeep.data.identity import with_lengths
from reelkeep.data.sources import DataSet, take_split
from reelkeep.encoders.cache import TRAINING
from reelkeep.encoders.registry import DEFAULT_BACKBONE
from reelkeep.model.clip_features import GIVE_VIDEOS, as_feature_sets, find_features, known_by_name
from reelkeep.model.clip_records import (
    groups_meant,
    labels_for_learning,
    new_rows,
    require_one_label_each,
    warn_of_names,
    with_checksums,
    with_groups,
)
from reelkeep.model.configure import ready_to_learn, require_video
from reelkeep.model.correct import corrections_by
from reelkeep.model.corrected_ranges import GivenRanges
from reelkeep.model.cross_validate import Validation, cross_validate
from reelkeep.model.edit import classifier_without
from reelkeep.model.held_out import calibrated
from reelkeep.model.kept_features import rounded
from reelkeep.model.model import Model
from reelkeep.model.onset import with_corrections_fixed
from reelkeep.model.record import LearnedClip
from reelkeep.model.registry import method_settings, research

log = logging.getLogger(__name__)

POOR_ACCURACY = 80
MOST_CLIPS_VALIDATED = 2000


class Choices(NamedTuple):
    """The options of `Learner.learn`."""

    skip_bad: bool = False
    relabel: bool = True
    keep_features: bool | None = None
    cross_validate: bool = True


def learn_from(model: Model, data: DataSet, choices: Choices) -> tuple[Model, LearnReport]:
    """Resolve the source, encode the training clips that are new, and let the classifier learn."""
    offered, known = take_split(data, "train"), model.record.names
    if choices.keep_features:
        model.require_additive("use kept features")
    require_video(model.record, offered)
    source = model.source.resolved_for(offered)
    source.require_views(offered)
    names = sorted({*known, *offered.labels} - {""})
    record = ready_to_learn(model.record.changed(source=source.spec), offered, names)
    before = model.with_source(source := source.with_spec(record.source))

    data = known_by_name(record, source.identify(data))
    source.note_groups(data)
    require_one_label_each(data)
    offered = labels_for_learning(record, take_split(data, "train"))
    warn_of_names(sorted(set(offered.labels) - {"", *known}), known)
    groups, ranges = groups_meant(record, offered), GivenRanges(record, data)
    outdated, void = ranges.compared()
    corrections = corrections_by(record, offered, outdated, void)
    corrections.require_possible(record, offered.source, choices.relabel)
    wrong = find_features(before, corrections.examples, [data], GIVE_VIDEOS)
    new = offered.select(new_rows(record, offered, void))
    if record.source.settings.adapter and not record.tasks and isinstance(new, ClipSet):
        before = research("An adapter").with_adapter(before, source.usable(new, choices.skip_bad))
        source = before.source
    if len(new) and method_settings(record).needs().keeps_frames:
        log.warning("%s keeps pictures from the videos in the model's folder.", record.method)
    task = with_lengths(source.features(new, augment=True, skip_bad=choices.skip_bad))
    if not len(task) and len(offered) == len(new):
        raise DataError("none of the clips can be used.", input=offered.source)

    if unusable := {full[:CLIP_DIGITS] for full in set(new.hashes) - set(task.hashes)}:
        corrections = corrections_by(record, offered, outdated & ranges.compared(unusable)[0], void)

    after = corrections.applied_to(_with_task(before, task) if len(task) else before, wrong)
    noted = ranges.noted_in(after.record, void)
    noted = with_groups(noted, zip(offered.hashes, groups, strict=True))
    if choices.keep_features is not None:
        noted = noted.changed(keep_features=choices.keep_features)
    after = after.with_record(noted)
    if after.is_additive:
        after = _keeping(after, task, offered)
    if after.state is not before.state or after.record != before.record:
        after = calibrated(after, [task, offered])
    if len(task) and record.cameras:
        log.warning(
            "Its cameras were calibrated before these clips. If the clips are from one of them, or "
            "have new classes, %s",
            Remedy("run {} again.", Command("calibrate")),
        )
    validation = Validation({})
    if choices.cross_validate and after.classifier.cheap_to_learn:
        validation = _validated(before, after, task, offered)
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
    return after, report


def _with_task(before: Model, task: FeatureSet) -> Model:
    """Let the classifier learn, and calibrate rejection."""
    data = _rounded(task) if before.is_additive else task
    after = before.with_task(data, before.source.cache_folder(TRAINING))
    after = after.with_familiarity(after.familiarity.with_clips(data, after.record.names))
    return after.with_record(with_checksums(after.record, task)) if after.is_additive else after


def _rounded(task: FeatureSet) -> FeatureSet:
    return replace(task, features=mapped(rounded, task.features), views=mapped(rounded, task.views))


def _validated(before: Model, after: Model, task: FeatureSet, offered: DataSet) -> Validation:
    """Cross-validate the task's clips, and those whose features the model keeps.

    Of a large model's kept clips, only the `offered` ones count, so that a small task stays quick.
    """
    record = after.record

    def taken_out(fold: list[FeatureSet]) -> Model:
        return after.with_classifier(classifier_without(after, fold))

    def left_out(fold: list[FeatureSet]) -> Model:
        held = {key for data in fold for key in zip(data.labels, data.hashes, strict=True)}
        keys = enumerate(zip(task.labels, task.hashes, strict=True))
        rest = task.select([row for row, key in keys if key not in held])
        quiet = before.with_source(replace(before.source, progress=Progress()))
        return quiet.with_task(rest) if len(rest) else quiet

    kept = [example for example in record.examples if example.clip.features_key in after.kept]
    if len(kept) > MOST_CLIPS_VALIDATED:
        given = {full[:CLIP_DIGITS] for full in offered.hashes}
        kept = [example for example in kept if example.clip.short_hash in given]
    sets, hashes = as_feature_sets(kept, after.kept), {clip.hash for _, clip in kept}
    if rows := [row for row, full in enumerate(task.hashes) if full not in hashes]:
        sets.append(_rounded(task.select(rows)) if after.is_additive else task)
    without = taken_out if after.is_additive else left_out
    return cross_validate(record, sets, without, after.source.progress)


def _suggest_video_encoders(held_out: dict[str, HeldOut]) -> None:
    """Say so while the videos still exist, since another backbone cannot use these features."""
    clips = sum(each.clips for each in held_out.values())
    right = sum(each.accuracy * each.clips for each in held_out.values())
    if clips and right / clips < POOR_ACCURACY:
        log.warning(
            "Cross-validation got only %.0f%% right, with a backbone that sees single frames. If "
            "these classes differ by movement, keep the videos. %s",
            right / clips,
            Remedy("Then learn a new model with {}.", Option("backbone", DEFAULT_BACKBONE)),
        )


def _keeping(model: Model, task: FeatureSet, offered: DataSet) -> Model:
    """Keep what the model's `keep_features` asks for, after it has learned `task` of `offered`."""
    record = model.record
    if record.keep_features is False:
        return with_corrections_fixed(model).without_kept()
    if record.keep_features or isinstance(offered, ClipSet):
        hashes = {full[:CLIP_DIGITS] for full in (offered if record.keep_features else task).hashes}
        examples = [example for example in record.examples if example.clip.short_hash in hashes]
        found = find_features(model, examples, [task, offered], GIVE_VIDEOS)
        model = model.with_kept(model.kept | found)
    elif len(task) and os.path.isfile(task.source):  # noqa: PTH113
        path = {len(record.tasks) - 1: os.path.abspath(task.source)}  # noqa: PTH100
        model = model.changed(feature_files=record.feature_files | path)
    return _named(model, offered)


def _named(model: Model, offered: DataSet) -> Model:
    """Give the clips whose features are kept the names that they have in `offered`."""
    ids = offered.ids
    if isinstance(offered, ClipSet):
        ids = [clip.named(clip.shown_path or str(clip.path)) for clip in offered.clips]
    pairs = zip(offered.hashes[::-1], ids[::-1], strict=True)
    names = {full[:CLIP_DIGITS]: name for full, name in pairs}

    def named(_: str, clip: LearnedClip) -> LearnedClip:
        name = clip.features_key in model.kept and names.get(clip.short_hash)
        return clip._replace(name=name) if name else clip

    return model.with_notes(named)
