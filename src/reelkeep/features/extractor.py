"""Encoding clips, each only once."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import BackboneError, UnusableClipsError
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_all_ranks, rank, rank_count
from reelkeep.core.results import Problem
from reelkeep.core.spec import FeatureSpec
from reelkeep.core.text import counted
from reelkeep.data.check import try_clips
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.features.cache import FeatureCache, cache_key
from reelkeep.features.encoding import Encoding, reference_arithmetic
from reelkeep.features.views import View
from reelkeep.video.reader import centres

log = logging.getLogger(__name__)

Job = tuple[int, View]  # A row of the clip set, and one of its views.
Faults = dict[int, str]
FIRST_FRAME = np.zeros(1)


class Extractor:
    """Loads its backbone, and torch, only when a clip is missing from the cache."""

    def __init__(
        self, spec: FeatureSpec, encoding: Encoding, cache: FeatureCache | None, progress: Progress
    ) -> None:
        self.spec = spec
        self.encoding = encoding
        self._cache = cache
        self._progress = progress

    def extract(
        self, clips: ClipSet, views: Sequence[View] = (), skip_bad: bool = False
    ) -> FeatureSet:
        """Features of identified clips. Test and validation clips repeat their plain view."""
        features = np.zeros((len(clips), 1 + len(views), *self.spec.shape), np.float32)
        faults = {row: clip.fault for row, clip in enumerate(clips.clips) if clip.fault}
        held_out = [split in ("val", "test") for split in clips.splits]
        jobs = [
            (row, view)
            for row in range(rank(), len(clips), rank_count())
            for view in ([View()] if held_out[row] else [View(), *views])
            if row not in faults
        ]
        missing = self._from_cache(clips, jobs, features)
        if not skip_bad:  # Opening is cheap and encoding is not, so bad files are found first.
            rows = sorted({row for row, _ in missing})
            faults |= _of_all_ranks(_faults(clips, rows, FIRST_FRAME, self._progress))
            _require_usable(clips, faults, skip_bad)
        if reused := len({row for row, _ in jobs} - {row for row, _ in missing}):
            log.info("Reusing the cached features of %s.", counted(reused, "clip"))
        late, damaged = map(_of_all_ranks, self._encode(clips, missing, features))
        for row in sorted(damaged):
            log.warning("%s", clips.clips[row].problem(damaged[row]))
        faults |= late
        problems = _require_usable(clips, faults, skip_bad)
        for problem in problems:
            log.warning("Skipped %s", problem)

        if rank_count() > 1:
            for owner, own in enumerate(from_all_ranks(features[rank() :: rank_count()])):
                features[owner :: rank_count()] = own
        for row in np.flatnonzero(held_out).tolist():
            features[row, 1:] = features[row, 0]
        kept = [row for row in range(len(clips)) if row not in faults]
        for place, row in enumerate(kept):  # In place: a copy would double the memory.
            features[place] = features[row]
        features, clips = features[: len(kept)], clips.select(kept)
        return FeatureSet(
            source=clips.source,
            features=features[:, 0],
            views=features[:, 1:],
            ids=[clip.name for clip in clips.clips],
            labels=clips.labels,
            splits=clips.splits,
            hashes=clips.hashes,
            spec=self.spec,
            problems=problems,
            clips=clips.clips,
        )

    def _from_cache(self, clips: ClipSet, jobs: list[Job], features: Floats) -> list[Job]:
        """Fill in what the cache has, and return the jobs that remain."""

        def fill(jobs: Iterable[Job], arithmetic: str, cache: FeatureCache) -> list[Job]:
            missing = []
            for row, view in jobs:
                key = cache_key(self.spec, clips.clips[row].hash, str(view), arithmetic)
                if (cached := cache.get(key, self.spec)) is None:
                    missing.append((row, view))
                else:
                    features[row, view.number] = cached
            return missing

        reference = reference_arithmetic(self.spec)
        if self._cache and (jobs := fill(jobs, reference, self._cache)):
            for arithmetic in self.encoding.arithmetics():
                jobs = jobs if arithmetic == reference else fill(jobs, arithmetic, self._cache)
        return jobs

    def _encode(self, clips: ClipSet, jobs: list[Job], features: Floats) -> tuple[Faults, Faults]:
        """Fill in `features`. Returns the faults that only showed now, and the damage borne."""
        if not jobs:
            return {}, {}
        faults, damaged = {}, {}
        results = self.encoding.run([(clips.clips[row], view) for row, view in jobs])
        with self._progress.stage("Encoding clips", len(jobs)) as advance:
            for place, (encoded, arithmetic, damage, fault) in results:
                row, view = jobs[place]
                if encoded is None:
                    faults[row] = str(fault)
                elif not np.isfinite(encoded).all():
                    raise BackboneError(f"Backbone {self.spec.backbone} gives NaN features.")
                else:
                    features[row, view.number] = encoded
                    if self._cache and not damage:  # Else its warning would be given only once.
                        key = cache_key(self.spec, clips.clips[row].hash, str(view), arithmetic)
                        self._cache.put(key, encoded)
                if damage and not view.number:
                    damaged[row] = damage
                advance()
        return faults, damaged


def usable_clips(clips: ClipSet, frames: int, skip_bad: bool, progress: Progress) -> ClipSet:
    """The clips that `extract` will not leave out, found without encoding any."""
    faults = _faults(clips, list(range(len(clips))), centres(frames), progress)
    usable = clips.select([row for row in range(len(clips)) if row not in faults])
    return replace(usable, problems=_require_usable(clips, faults, skip_bad))


def _faults(clips: ClipSet, rows: list[int], positions: Floats, progress: Progress) -> Faults:
    verdicts = try_clips(clips.select(rows).clips, positions, progress)
    return {row: v.fault for row, v in zip(rows, verdicts, strict=True) if v.fault}


def _of_all_ranks(faults: Faults) -> Faults:
    return {row: cause for own in from_all_ranks(faults) for row, cause in own.items()}


def _require_usable(clips: ClipSet, faults: Faults, skip_bad: bool) -> tuple[Problem, ...]:
    problems = tuple(clips.clips[row].problem(faults[row]) for row in sorted(faults))
    if problems and not skip_bad:
        raise UnusableClipsError(problems)
    return problems
