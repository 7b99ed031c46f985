"""Corrections of single clips: remove them, or move them to another class."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reelkeep.core.errors import DataError, UnusableClipsError
from reelkeep.core.results import Removal
from reelkeep.data.clips import ClipSet, class_name
from reelkeep.data.sources import DataSet
from reelkeep.engine.edit import with_clips_changed
from reelkeep.engine.match import not_in_model
from reelkeep.engine.recall import GIVE_VIDEOS, known_by_name, recall
from reelkeep.engine.restore import require_additive
from reelkeep.features.source import FeatureSource
from reelkeep.storage.snapshot import HASH_DIGITS, Lesson, Snapshot

log = logging.getLogger(__name__)


class Removed(NamedTuple):
    """The `cache_keys` are to be discarded once the snapshot is saved."""

    snapshot: Snapshot
    report: Removal
    cache_keys: list[str]


def without_clips(snapshot: Snapshot, source: FeatureSource, given: Sequence[DataSet]) -> Removed:
    """Remove the given clips from every class that has learned them, whatever their labels."""
    require_additive(record := snapshot.record, "remove clips")
    for data in given:
        source = source.resolved_for(data)
    given = [known_by_name(record, source.identify(data)) for data in given]
    clips = (clip for data in given if isinstance(data, ClipSet) for clip in data.clips)
    if problems := [clip.problem(clip.fault) for clip in clips if clip.fault]:
        remedy = "A clip is known by its content. Give these again, or leave them out."
        raise UnusableClipsError(problems, remedy)
    hashes = {full[:HASH_DIGITS]: full for data in given for full in data.hashes}
    if not (lessons := [each for each in record.lessons if each.clip.short_hash in hashes]):
        raise DataError(
            f"{given[0].source}: the model has learned none of these clips. A clip is known by its "
            "content, so give the very files that it learned from, with the same time ranges."
        )
    return _removed(snapshot, source, lessons, given, hashes, GIVE_VIDEOS)


def without_group(snapshot: Snapshot, source: FeatureSource, name: str) -> Removed:
    require_additive(record := snapshot.record, "remove clips")
    groups, name = {clip.group for _, clip in record.lessons if clip.group}, class_name(name)
    if not groups:
        raise DataError(
            "The model's clips have no groups. Give `learn` their list again with a column "
            "`group`, or name the clips with --clips."
        )
    if name not in groups:
        raise not_in_model("group", name, groups)
    hashes = {clip.short_hash: clip.hash for _, clip in record.lessons if clip.group == name}
    lessons = [lesson for lesson in record.lessons if lesson.clip.short_hash in hashes]
    remedy = "Give the group's videos or features with --clips instead."
    return _removed(snapshot, source.located, lessons, [], hashes, remedy)


def _removed(
    snapshot: Snapshot,
    source: FeatureSource,
    lessons: Sequence[Lesson],
    given: Sequence[DataSet],
    hashes: Mapping[str, str],
    remedy: str,
) -> Removed:
    """`hashes` maps the short hashes of the clips that were asked for to their full ones."""
    features = recall(snapshot, source, lessons, given, remedy)
    after = with_clips_changed(snapshot, features, removed=lessons)
    if snapshot.adapter and any(not clip.task for _, clip in lessons):
        log.warning("The adapter was trained on some of these clips, and stays as it is.")
    views = max(source.spec.settings.views, *(clip.views or 0 for _, clip in lessons))
    known = {clip.short_hash for _, clip in lessons}
    report = Removal(
        removed=len(known),
        per_class=dict(sorted(Counter(label for label, _ in lessons).items())),
        emptied_classes=tuple(sorted(set(snapshot.record.names) - set(after.record.names))),
        not_learned=len(hashes) - len(known),
    )
    keys = [key for short in known for key in source.cache_keys(hashes[short], views)]
    return Removed(after, report, keys)


def relabelled(snapshot: Snapshot, source: FeatureSource, data: DataSet) -> tuple[Snapshot, int]:
    """Give known clips only the labels that they have in `data`, and count those that change.

    A clip stays in the task that it was learned in.
    """
    labels: dict[str, set[str]] = defaultdict(set)
    for full, label in zip(data.hashes, data.labels, strict=True):
        if label:
            labels[full[:HASH_DIGITS]].add(label)
    known = [lesson for lesson in snapshot.record.lessons if lesson.clip.short_hash in labels]
    if not (wrong := [each for each in known if each.label not in labels[each.clip.short_hash]]):
        return snapshot, 0
    learned = {(label, clip.short_hash) for label, clip in known}
    clips = {clip.short_hash: clip for _, clip in wrong}
    added = [
        Lesson(label, clip)
        for short, clip in clips.items()
        for label in sorted(labels[short])
        if (label, short) not in learned
    ]
    features = recall(snapshot, source, wrong, [data], GIVE_VIDEOS)
    after = with_clips_changed(snapshot, features, wrong, added)
    for name in sorted(set(snapshot.record.names) - set(after.record.names)):
        log.warning("%r has no clips left, so the model no longer has that class.", name)
    return after, len(clips)
