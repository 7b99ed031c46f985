"""Keeping the clips' features in the model, so that corrections need nothing from outside."""

from collections.abc import Sequence

from reelkeep.core.arrays import Arrays
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.ledger import with_notes
from reelkeep.engine.recall import GIVE_VIDEOS, as_feature_sets, recall
from reelkeep.engine.restore import restore, snapshot_of
from reelkeep.features.source import FeatureSource
from reelkeep.storage.snapshot import HASH_DIGITS, KEPT, LearnedClip, Snapshot


def keeping(snapshot: Snapshot, source: FeatureSource, given: Sequence[DataSet]) -> Snapshot:
    """Keep the features and names of the model's clips that are in `given`."""
    names = {
        full[:HASH_DIGITS]: name
        for data in reversed(given)
        for full, name in zip(data.hashes, data.ids, strict=True)
    }
    lessons = [lesson for lesson in snapshot.record.lessons if lesson.clip.short_hash in names]
    features = recall(snapshot, source, lessons, given, GIVE_VIDEOS)

    def named(_: str, clip: LearnedClip) -> LearnedClip:
        return clip._replace(name=names.get(clip.short_hash, clip.name))

    after = Snapshot(with_notes(snapshot.record, named), snapshot.state)
    return _with_kept(after, (snapshot.kept or {}) | features)


def without_kept(snapshot: Snapshot) -> Snapshot:
    record = with_notes(snapshot.record, lambda _, clip: clip._replace(name=None))
    return _with_kept(Snapshot(record, snapshot.state), None)


def kept_sets(snapshot: Snapshot) -> list[FeatureSet]:
    kept = snapshot.kept or {}
    lessons = [lesson for lesson in snapshot.record.lessons if lesson.clip.features_key in kept]
    return as_feature_sets(lessons, kept)


def _with_kept(snapshot: Snapshot, kept: Arrays | None) -> Snapshot:
    """Replace the kept features, and count the model's memory again."""
    return snapshot_of(restore(snapshot, "cpu"), snapshot.record, snapshot.with_part(KEPT, kept))
