"""What a model keeps of the clips that it learns, so that corrections need nothing from outside."""

import os

from reelkeep.core.digests import CLIP_DIGITS
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.recall import GIVE_VIDEOS, recall
from reelkeep.features.source import FeatureSource
from reelkeep.storage.snapshot import LearnedClip, Snapshot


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
