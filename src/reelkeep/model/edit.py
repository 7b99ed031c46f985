"""Edit a model: add or take out single clips, and drop, rename or join classes."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reelkeep.core.errors import Command, DataError, Option, Remedy
from reelkeep.core.progress import Progress
from reelkeep.core.results import TaskInfo
from reelkeep.core.text import counted
from reelkeep.data.clips import class_name
from reelkeep.data.feature_set import FeatureSet
from reelkeep.model.classifier import AdditiveClassifier, Classifier, TrainingClips
from reelkeep.model.clip_features import as_feature_sets, find_features
from reelkeep.model.clip_records import (
    known_label,
    warn_of_names,
    with_examples,
    without_former_names,
)
from reelkeep.model.kept_features import KeptFeatures
from reelkeep.model.model import Model
from reelkeep.model.record import Example, LearnedClip
from reelkeep.model.rejection import Familiarity

log = logging.getLogger(__name__)

REMOVE_FIRST = Remedy("First remove them from one, with {}.", Command("forget", Option("clips")))


def without_label(model: Model, name: str) -> Model:
    """Drop a class without its clips' features. What they added to the shared parts stays."""
    record = with_examples(model.record, (e for e in model.record.examples if e.label != name))
    return _tidied(model.with_record(record), model.classifier, model.familiarity)


def with_clips_changed(
    model: Model,
    features: KeptFeatures,
    removed: Sequence[Example],
    added: Sequence[Example] = (),
) -> Model:
    """Return the model as if it had never learned `removed`, and had learned `added`."""
    before, gone = model.record, set(removed)
    record = with_examples(
        before, [*(each for each in before.examples if each not in gone), *added]
    )
    if not record.examples:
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
    after, familiarity = model.with_record(record), model.familiarity
    # A class of an early model may have clips, its first ones, that rejection never counted.
    calibrated = {
        Example(entry.name, clip)
        for entry, count in zip(before.classes, familiarity.counts, strict=True)
        for clip in entry.clips[len(entry.clips) - count :]
    }
    familiarity = familiarity.grown(len(record.classes))
    sets = [as_feature_sets(own, features) for own in (added, removed)]
    classifier = model.additive("change clips").changed(*(quiet_tasks(after, own) for own in sets))
    for data in sets[0]:
        familiarity = familiarity.with_clips(data, record.names)
    for data in as_feature_sets([each for each in removed if each in calibrated], features):
        familiarity = familiarity.with_clips(data, record.names, sign=-1)
    return _tidied(after, classifier, familiarity)


def quiet_tasks(model: Model, sets: Sequence[FeatureSet]) -> list[TrainingClips]:
    return [replace(model.training_clips(data), progress=Progress()) for data in sets]


def classifier_without(model: Model, fold: Sequence[FeatureSet]) -> AdditiveClassifier[Any]:
    """Return the classifier with a fold of held-out clips taken out."""
    return model.additive("leave clips out").changed(removed=quiet_tasks(model, fold))


def _tidied(model: Model, classifier: Classifier[Any], familiarity: Familiarity) -> Model:
    """Put the parts together, without the classes that have no clips or the features of no clip."""
    record = model.record
    for label in reversed([label for label, entry in enumerate(record.classes) if not entry.clips]):
        classifier, familiarity = classifier.without_class(label), familiarity.without_class(label)
    classes = (without_former_names(e, *record.names) for e in record.classes if e.clips)
    tasks = {clip.task for _, clip in record.examples}
    files = {task: path for task, path in record.feature_files.items() if task in tasks}
    record = record.changed(classes=tuple(classes), feature_files=files)
    model = model.with_record(record.with_alert_classes(lambda n: n if n in record.names else None))
    model = model.with_alerts(model.record.alerts, model.onset_arrays)
    model = model.with_kept(model.kept.only(clip.features_key for _, clip in record.examples))
    return model.with_familiarity(familiarity).with_classifier(classifier)


def renamed(model: Model, old: str, new: str, merge: bool) -> Model:
    record, new = model.record, class_name(new)
    label = known_label(record, old)
    if not new:
        raise DataError("A class name is empty.")
    old = record.names[label]
    if new == old or (new in record.names and not merge):
        joining = Remedy("To join {!r} to it, give {}.", old, Option("merge", True))
        raise DataError(f"The model has a class {new!r} already.", *[joining] * (new != old))

    def noted(name: str, clip: LearnedClip) -> LearnedClip:
        names = tuple(dict.fromkeys([*clip.former_labels, old]))
        return clip._replace(former_labels=names) if name == old else clip

    record = record.with_notes(noted).with_alert_classes(lambda name: new if name == old else name)
    model = model.with_record(record)
    if new in record.names:
        return _joined(model, old, new)
    warn_of_names([new], set(record.names) - {old})
    classes = [without_former_names(entry, old, new) for entry in record.classes]
    former = (*classes[label].former, old)
    classes[label] = classes[label].model_copy(update={"name": new, "former": former})
    tasks = tuple(
        TaskInfo(tuple(sorted(new if name == old else name for name in task.classes)), task.clips)
        for task in record.tasks
    )
    return model.changed(classes=tuple(classes), tasks=tasks)


def _joined(model: Model, old: str, new: str) -> Model:
    """Return the model as if it had learned the clips of one class under another's name."""
    before, classifier = model.record, model.additive("join classes")
    examples = (Example(new if label == old else label, clip) for label, clip in before.examples)
    labels = before.names.index(old), before.names.index(new)
    after = model.with_record(with_examples(before, examples))
    after = _tidied(after, classifier.joined(*labels), model.familiarity.joined(*labels))
    after = counted_once(after, "Both classes have these clips.", REMOVE_FIRST)
    gone = before.classes[labels[0]]
    classes = [without_former_names(entry, old) for entry in after.record.classes]
    own = classes[label := after.record.names.index(new)]
    former = (*own.former, *gone.former, old)
    seconds = own.unmatched_seconds + gone.unmatched_seconds
    classes[label] = own.model_copy(update={"former": former, "unmatched_seconds": seconds})
    return after.changed(classes=tuple(classes))


def counted_once(model: Model, *remedies: Remedy | str) -> Model:
    """Take out the second copy of each clip that a class has learned twice."""
    first: dict[tuple[str, str], LearnedClip] = {}
    copies: list[Example] = []
    for example in model.record.examples:
        if (key := (example.label, example.clip.short_hash)) in first:
            copies.append(example)
        first.setdefault(key, example.clip)
    if not copies:
        return model
    features = find_features(model, copies, [], *remedies)
    after = with_clips_changed(model, features, removed=copies)
    of_copies = {clip.short_hash: clip for _, clip in copies}

    def completed(_: str, clip: LearnedClip) -> LearnedClip:
        copy = of_copies.get(clip.short_hash, clip)
        return clip._replace(name=clip.name or copy.name, place=clip.place or copy.place)

    return after.with_notes(completed)
