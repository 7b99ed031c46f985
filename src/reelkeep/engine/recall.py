"""Find the features that clips were learned from: in the model, in given data, or in the cache."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from reelkeep.core.arrays import Arrays, Floats
from reelkeep.core.errors import DataError
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.features.source import FeatureSource
from reelkeep.storage.snapshot import HASH_DIGITS, LearnedClip, Lesson, Record, Snapshot

log = logging.getLogger(__name__)

# Bounds on the relative difference between features and those that were learned. Another machine
# stays below the first in float32, and below the second in 8 or 16 bits.
SAME, UNRELATED = 1e-4, 0.4
GIVE_VIDEOS = "Give their videos, or the feature file that the model learned from."


def checksum(features: Floats) -> float:
    """Project on a fixed direction. Unlike a hash, this moves as little as the features do."""
    values = features.ravel().astype(float)
    return round(float(values @ _direction(len(values)) / max(np.linalg.norm(values), 1e-30)), 6)


@lru_cache(4)
def _direction(size: int) -> Floats:
    values: Floats = np.sqrt(2) * np.sin(np.square(np.arange(size, dtype=float)))
    return values


def recall(
    snapshot: Snapshot,
    source: FeatureSource,
    lessons: Sequence[Lesson],
    given: Sequence[DataSet],
    remedy: str,
) -> Arrays:
    """Return the clips' features by `features_key`, or raise DataError, which ends in `remedy`.

    `given` is identified data, for which `source` was resolved.
    """
    kept, wanted = snapshot.kept or {}, {clip.features_key: clip for _, clip in lessons}
    found = {key: kept[key] for key in wanted.keys() & kept.keys()}
    for data in [*given, None]:
        by_views = defaultdict(list)
        for clip in (clip for key, clip in wanted.items() if key not in found):
            by_views[clip.views, clip.flip].append(clip)
        for clips in by_views.values():
            found.update(_features_in(data, source, clips))
    if missing := Counter(label for label, clip in lessons if clip.features_key not in found):
        raise DataError(
            f"This needs the features of {counted(missing.total(), 'clip')} of "
            f"{listed(map(repr, missing))}, with any augmented views, and neither the model nor "
            f"the cache has them. {remedy} Nothing was changed."
        )
    _compare([(clip, found[key]) for key, clip in wanted.items() if key not in kept])
    return found


def _features_in(
    data: DataSet | None, source: FeatureSource, clips: list[LearnedClip]
) -> Iterator[tuple[str, Floats]]:
    """Look for clips that were learned with the same views, in `data` or else in the cache."""
    views, keys = clips[0].views, {clip.short_hash: clip.features_key for clip in clips}
    if views is not None:
        source = replace(source, spec=source.spec.with_settings(views=views, flip=clips[0].flip))
    if data is not None:
        rows = {full[:HASH_DIGITS]: row for row, full in enumerate(data.hashes)}
        data = data.select(sorted(rows[short] for short in keys.keys() & rows.keys()))
        if isinstance(data, ClipSet):  # A clip that is now in a test split would get no views.
            data = replace(data, clips=tuple(replace(clip, split="") for clip in data.clips))
        found = source.features(data, augment=True, skip_bad=False)
    elif source.encoders:
        found = source.cached_features(clip.hash for clip in clips)
    else:
        return
    if found.views.shape[1] >= source.spec.settings.views:
        for row, full in enumerate(found.hashes):
            features = found.all_views(row)
            yield keys[full[:HASH_DIGITS]], features if views is None else features[: 1 + views]


def _compare(pairs: list[tuple[LearnedClip, Floats]]) -> None:
    gaps = [checksum(found) - clip.checksum for clip, found in pairs if clip.checksum is not None]
    if not (differing := [gap for gap in gaps if abs(gap) > SAME]):
        return
    clips, size = counted(len(differing), "clip"), np.sqrt(np.mean(np.square(gaps)))
    if size > UNRELATED:
        raise DataError(
            f"The features of {clips} are not those that the model learned. {GIVE_VIDEOS} "
            "Nothing was changed."
        )
    log.warning(
        "The features of %s differ slightly from those that the model learned, as on another "
        "machine. That difference stays in the model when they are taken out.",
        clips,
    )


def known_by_name(record: Record, data: DataSet) -> DataSet:
    """Identify clips whose files are gone by the names that the model keeps with its features.

    That takes a name for every clip of the model, or the missing file might be one without.
    """
    if not isinstance(data, ClipSet) or not any(clip.fault for clip in data.clips):
        return data
    hashes = defaultdict(set)
    for _, learned in record.lessons:
        if not learned.name:
            return data
        hashes[os.path.abspath(learned.name)].add(learned.hash)  # noqa: PTH100
    clips, named = list(data.clips), []
    for row, clip in enumerate(clips):
        own = hashes[os.path.abspath(clip.name)]  # noqa: PTH100
        if clip.fault and len(own) == 1 and not os.path.exists(clip.path):  # noqa: PTH110
            clips[row] = replace(clip, hash=min(own), fault=None)
            named.append(clip.name)
    if named:
        log.warning(
            "Missing files are taken for the clips that were learned under their names: %s.",
            listed(named, 3),
        )
    return replace(data, clips=tuple(clips))


def as_feature_sets(lessons: Sequence[Lesson], features: Arrays) -> list[FeatureSet]:
    """Return the clips as one set for each number of views."""
    by_views = defaultdict(list)
    for lesson in lessons:
        by_views[len(features[lesson.clip.features_key])].append(lesson)
    sets = []
    for own in by_views.values():
        values = np.stack([features[clip.features_key] for _, clip in own])
        sets.append(
            FeatureSet(
                source="the model",
                features=values[:, 0],
                views=values[:, 1:],
                ids=[clip.name or clip.short_hash for _, clip in own],
                labels=[label for label, _ in own],
                splits=[""] * len(own),
                hashes=[clip.hash for _, clip in own],
                encoders=(),
                given_groups=tuple(clip.group or "" for _, clip in own),
            )
        )
    return sets
