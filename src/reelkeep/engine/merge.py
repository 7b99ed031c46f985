"""Merge two models into the one that learning the clips of both would give."""

import json
from collections import Counter

import numpy as np

from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.source import SourceSpec
from reelkeep.core.spec import other_features
from reelkeep.engine.edit import with_clips_changed
from reelkeep.engine.ledger import with_groups, with_notes, without_former_names
from reelkeep.engine.match import warn_of_names, warn_of_shared_clips
from reelkeep.engine.recall import recall
from reelkeep.engine.rejection import Familiarity
from reelkeep.engine.restore import require_additive, restore_additive, snapshot_of
from reelkeep.features.source import FeatureSource
from reelkeep.storage.snapshot import FAMILIARITY, KEPT, LearnedClip, Lesson, Record, Snapshot

SHARED_REMEDY = (
    "Both models have learned these clips, which must count once. First remove them from one, "
    "with `reelkeep forget MODEL --clips DATA`."
)


def merged(ours: Snapshot, source: FeatureSource, theirs: Snapshot, name: str) -> Snapshot:
    """Add the model `theirs`, which is called `name` in messages. Its tasks come after ours."""
    for each in ours, theirs:
        require_additive(each.record, "be merged")
    _require_same_source(ours.record.source, theirs.record.source, name)
    _require_same_settings(ours.record, theirs.record, name)
    _warn_of_clashes(ours.record, theirs.record)
    if ours.kept is not None or theirs.kept is not None:
        ours = ours.with_part(KEPT, (theirs.kept or {}) | (ours.kept or {}))

    groups = ((clip.hash, clip.group) for _, clip in ours.record.lessons)
    record = with_groups(_joined(ours.record, theirs.record), groups)
    labels = [record.names.index(name) for name in theirs.record.names]
    method = restore_additive(ours)
    method.merge(restore_additive(theirs), np.array(labels))
    familiarity = Familiarity.of(ours).grown(len(record.classes))
    familiarity = familiarity.merged(Familiarity.of(theirs), labels)
    both = snapshot_of(method, record, ours.with_part(FAMILIARITY, familiarity.arrays()))
    return _counted_once(both, source)


def _counted_once(snapshot: Snapshot, source: FeatureSource) -> Snapshot:
    """Take out the second copy of each clip that a class has learned twice."""
    first: dict[tuple[str, str], LearnedClip] = {}
    copies: list[Lesson] = []
    for lesson in snapshot.record.lessons:
        if (key := (lesson.label, lesson.clip.short_hash)) in first:
            copies.append(lesson)
        first.setdefault(key, lesson.clip)
    if not copies:
        return snapshot
    features = recall(snapshot, source, copies, [], SHARED_REMEDY)
    after = with_clips_changed(snapshot, features, removed=copies)
    of_copies = {clip.short_hash: clip for _, clip in copies}

    def completed(_: str, clip: LearnedClip) -> LearnedClip:
        copy = of_copies.get(clip.short_hash, clip)
        return clip._replace(name=clip.name or copy.name, place=clip.place or copy.place)

    return Snapshot(with_notes(after.record, completed), after.state)


def _joined(ours: Record, theirs: Record) -> Record:
    def renumbered(_: str, clip: LearnedClip) -> LearnedClip:
        return clip if clip.task is None else clip._replace(task=clip.task + len(ours.tasks))

    classes = {entry.name: entry for entry in ours.classes}
    our_former = [name for entry in ours.classes for name in entry.former]
    for entry in with_notes(theirs, renumbered).classes:
        entry = without_former_names(entry, *our_former)
        if own := classes.get(entry.name):
            fields = "clips", "former", "unmatched_seconds"
            entry = own.model_copy(update={f: getattr(own, f) + getattr(entry, f) for f in fields})
        classes[entry.name] = entry
    entries = tuple(without_former_names(entry, *classes) for entry in classes.values())
    return ours.changed(classes=entries, tasks=ours.tasks + theirs.tasks)


def _require_same_source(ours: SourceSpec, theirs: SourceSpec, name: str) -> None:
    def origin(source: SourceSpec) -> str:
        return str(source.backbone) if source.encoders else "a feature file without a spec"

    if len(ours.encoders) != len(theirs.encoders):
        raise other_features(name, f"they come from {origin(theirs)}, not {origin(ours)}")
    for one, other in zip(ours.encoders, theirs.encoders, strict=True):
        one.require_same(other, name)
    if (ours.streams, ours.frozen) != (theirs.streams, theirs.frozen):
        raise other_features(name, f"they are {theirs.shape}, not {ours.shape}")
    if not ours.encoders and ours.backbone and theirs.backbone:
        declared = [(s.backbone, s.settings.framing, s.settings.speed) for s in (theirs, ours)]
        if declared[0] != declared[1]:
            said = [", ".join(map(str, each)) for each in declared]
            raise DataError(f"{name}: its features are said to be {said[0]}, not {said[1]}.")


def _require_same_settings(ours: Record, theirs: Record, name: str) -> None:
    one, other = ({"method": each.method} | each.settings for each in (ours, theirs))
    causes = [
        f"{key} is {json.dumps(other.get(key))}, not {json.dumps(one.get(key))}"
        for key in one | other
        if one.get(key) != other.get(key)
    ]
    if causes:
        raise SettingsError(
            f"{name}: its settings differ from the first model's: {'; '.join(causes)}. "
            "Give both the same ones with --set."
        )


def _warn_of_clashes(ours: Record, theirs: Record) -> None:
    warn_of_names(sorted(set(theirs.names) - set(ours.names)), ours.names)
    labels = {clip.short_hash: label for label, clip in ours.lessons}
    pairs = Counter((labels.get(clip.short_hash, name), name) for name, clip in theirs.lessons)
    for (first, second), count in pairs.items():
        if first != second:
            warn_of_shared_clips(first, second, count)
