"""Find the features that clips were learned from: in the model, in data, or in the cache."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.files import CLIP_DIGITS
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.feature_files import read_feature_file
from reelkeep.data.feature_set import ComputedRows, FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.encoders.source import FeatureSource
from reelkeep.model.kept_features import KeptFeatures, rounded
from reelkeep.model.model import Model
from reelkeep.model.record import Example, LearnedClip, Record

log = logging.getLogger(__name__)

# Bounds on the relative difference between features and those that were learned. Another machine
# stays below the first in float32, and below the second in 8 or 16 bits.
SAME, UNRELATED = 1e-4, 0.4
GIVE_VIDEOS = "Give their videos, or the feature file that the model learned from."
GIVE_SOURCE = Remedy("Give their videos or their feature file with {}.", Option("data"))


def checksum(features: Floats) -> float:
    """Project on a fixed direction. Unlike a hash, this moves as little as the features do."""
    values = features.ravel().astype(float)
    return round(float(values @ _direction(len(values)) / max(np.linalg.norm(values), 1e-30)), 6)


@lru_cache(4)
def _direction(size: int) -> Floats:
    values: Floats = np.sqrt(2) * np.sin(np.square(np.arange(size, dtype=float)))
    return values


def find_features(
    model: Model,
    examples: Sequence[Example],
    given: Sequence[DataSet],
    *remedies: Remedy | str,
    only_stored: bool = False,
) -> KeptFeatures:
    """Return the clips' features. If any are missing, raise DataError, with the `remedies`.

    Without remedies, those that were found are returned. `given` is identified data, which
    the model is `reading`. With `only_stored`, the cache is not asked, so that the result does not
    depend on it.
    """
    source, wanted = model.source, {clip.features_key: clip for _, clip in examples}
    found, gaps = model.kept.only(wanted), []

    def missing() -> list[LearnedClip]:
        return [clip for key, clip in wanted.items() if key not in found]

    def as_learned(clip: LearnedClip, features: Floats) -> tuple[str, Floats]:
        if clip.checksum is not None:
            gaps.append(checksum(features) - clip.checksum)
        return clip.features_key, rounded(features) if clip.rounded else features

    def places() -> Iterator[DataSet | None]:
        """Each is opened only if clips are still missing. None stands for the cache."""
        yield from given
        yield from _feature_files(model.record, source, missing())
        if only_stored:
            return
        yield None
        for data in given:
            if isinstance(data, ClipSet) and (ranges := _ranges_in(data, missing())):
                yield source.identify(ranges)

    for data in places():
        by_views = defaultdict(list)
        for clip in missing():
            by_views[clip.views, clip.flip].append(clip)
        for clips in by_views.values():
            pairs = _features_in(data, source, clips)
            found |= KeptFeatures.of(as_learned(*pair) for pair in pairs)
    if remedies and missing():
        lacking = Counter(label for label, clip in examples if clip.features_key not in found)
        raise DataError(
            f"This needs the features of {counted(lacking.total(), 'clip')} of "
            f"{listed(map(repr, lacking))}, with any augmented views, and neither the model nor "
            "the cache has them.",
            *remedies,
            "Nothing was changed.",
        )
    _require_alike(gaps)
    return found


def _feature_files(
    record: Record, source: FeatureSource, clips: list[LearnedClip]
) -> Iterator[FeatureSet]:
    """Open the files that the clips were learned from, if they are there and still fit."""
    tasks = {clip.task for clip in clips}
    for path in dict.fromkeys(path for task, path in record.feature_files.items() if task in tasks):
        with suppress(DataError, OSError):
            source.resolved_for(data := read_feature_file(Path(path)))
            yield data


def _ranges_in(data: ClipSet, clips: list[LearnedClip]) -> ClipSet:
    """Cut learned ranges from the recordings in `data` again. Some were given without an end."""
    paths = {clip.file_hash[:CLIP_DIGITS]: clip.path for clip in data.clips}
    ranges = (
        Clip(paths[place.recording], start_seconds=place.span[0], end_seconds=end)
        for place in (clip.place for clip in clips)
        if place and place.recording in paths
        for end in (place.span[1], None)
    )
    hashes = {clip.hash for clip in clips}
    whole = {clip.path for clip in data.clips if clip.whole_hash in hashes}
    return ClipSet(data.source, (*ranges, *map(Clip, whole)))


def _features_in(
    data: DataSet | None, source: FeatureSource, clips: list[LearnedClip]
) -> Iterator[tuple[LearnedClip, Floats]]:
    """Look for clips that were learned with the same views, in `data` or else in the cache."""
    views, wanted = clips[0].views, {clip.short_hash: clip for clip in clips}
    if views is not None:
        source = replace(source, spec=source.spec.with_settings(views=views, flip=clips[0].flip))
    if data is not None:
        rows = {full[:CLIP_DIGITS]: row for row, full in enumerate(data.hashes)}
        data = data.select(sorted(rows[short] for short in wanted.keys() & rows.keys()))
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
            yield wanted[full[:CLIP_DIGITS]], features if views is None else features[: 1 + views]


def _require_alike(gaps: list[float]) -> None:
    """`gaps` are the differences between the checksums of found features and of learned ones."""
    if not (differing := [gap for gap in gaps if abs(gap) > SAME]):
        return
    clips, size = counted(len(differing), "clip"), np.sqrt(np.mean(np.square(gaps)))
    if size > UNRELATED:
        raise DataError(
            f"The features of {clips} are not those that the model learned.",
            GIVE_VIDEOS,
            "Nothing was changed.",
        )
    log.warning(
        "The features of %s differ slightly from those that the model learned, as on another "
        "machine. That difference stays in the model when they are taken out.",
        clips,
    )


def identified(model: Model, given: Sequence[DataSet]) -> tuple[Model, list[DataSet]]:
    """Prepare a model and data for `find_features`."""
    model = model.reading(*given)
    return model, [known_by_name(model.record, model.source.identify(data)) for data in given]


def known_by_name(record: Record, data: DataSet) -> DataSet:
    """Identify clips whose files are gone by the names that the model keeps with its features.

    That takes a name for every clip of the model, or the missing file might be one without.
    """
    if not isinstance(data, ClipSet) or not any(clip.fault for clip in data.clips):
        return data
    hashes = defaultdict(set)
    for _, learned in record.examples:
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


def as_feature_sets(examples: Sequence[Example], features: KeptFeatures) -> list[FeatureSet]:
    """Return the clips as one set for each number of views. Their features are read on demand."""

    def read(keys: list[str], views: int | slice, rows: Ints) -> Floats:
        clips = features.read([keys[row] for row in rows])
        return np.array([clip[views] for clip in clips], np.float32)

    by_views = defaultdict(list)
    for example in examples:
        by_views[features.views(example.clip.features_key)].append(example)
    sets = []
    for views, own in by_views.items():
        keys, rows = [clip.features_key for _, clip in own], np.arange(len(own))
        shape = features.read(keys[:1])[0].shape[1:]
        sets.append(
            FeatureSet(
                source="the model",
                features=ComputedRows(partial(read, keys, 0), shape, rows),
                views=ComputedRows(partial(read, keys, slice(1, None)), (views - 1, *shape), rows),
                ids=[clip.name or clip.short_hash for _, clip in own],
                labels=[label for label, _ in own],
                splits=[""] * len(own),
                hashes=[clip.hash for _, clip in own],
                encoders=(),
                given_groups=tuple(clip.group or "" for _, clip in own),
            )
        )
    return sets
