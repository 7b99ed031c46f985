"""Extracting the features of identified clips: from the cache, or else by encoding."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, starmap
from typing import TypeVar, cast

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import BackboneError, Command, Remedy, UnusableClipsError
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_all_ranks, rank, rank_count
from reelkeep.core.results import Problem
from reelkeep.core.settings import SourceSpec
from reelkeep.core.spec import FeatureSpec, join_streams, shape_of
from reelkeep.core.text import counted
from reelkeep.data.clips import HELD_OUT_SPLITS, ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import try_clips
from reelkeep.encoders.cache import FeatureCache, cache_key
from reelkeep.encoders.encoding import (
    Encoded,
    Encoding,
    LocalEncoding,
    reference_precision,
    run_together,
)
from reelkeep.encoders.views import View, rendering_for
from reelkeep.video.reader import centres

log = logging.getLogger(__name__)

Job = tuple[int, View]  # A row of the clip set, and one of its views.
Faults = dict[int, str]
Cause = TypeVar("Cause")
FIRST_FRAME = np.zeros(1)
MOST_DOUBTED_CLIPS_SHOWN = 5


class Extraction:
    """Makes the features of clips in the plain view and in `views`.

    `encoding` gives the place where an encoder runs. It is asked only for uncached clips.
    """

    def __init__(
        self,
        clips: ClipSet,
        views: Sequence[View],
        encoders: tuple[FeatureSpec, ...],
        encoding: Callable[[FeatureSpec], Encoding],
        cache: FeatureCache | None,
        progress: Progress,
    ) -> None:
        self._clips, self._views, self._encoders = clips, [View(), *views], encoders
        self._encoding, self._cache, self._progress = encoding, cache, progress
        self._shape = shape_of(encoders)
        self._doubts: dict[int, tuple[str, ...]] = {}
        self._features = np.zeros((len(clips), len(self._views), *self._shape), np.float32)
        ends = accumulate((spec.shape.width for spec in encoders), initial=0)
        self._columns = dict(zip(encoders, starmap(slice, pairwise(ends)), strict=True))

    def run(self, skip_bad: bool) -> FeatureSet:
        """Test and validation clips are not augmented: they repeat their plain view."""
        clips, features = self._clips, self._features
        faults = {row: clip.fault for row, clip in enumerate(clips.clips) if clip.fault}
        held_out = [split in HELD_OUT_SPLITS for split in clips.splits]
        jobs = [
            (row, view)
            for row in range(rank(), len(clips), rank_count())
            for view in self._views[: 1 if held_out[row] else None]
            if row not in faults
        ]
        if self._cache:
            self._cache.tag(clips.clips)
        missing = {spec: self._read_cache(spec, jobs) for spec in self._encoders}
        to_encode = sorted({row for own in missing.values() for row, _ in own})
        if not skip_bad:  # Opening is cheap and encoding is not, so bad files are found first.
            found = _faults(clips, to_encode, FIRST_FRAME, self._encoders, self._progress)
            faults |= _of_all_ranks(found)
            _require_usable(clips, faults, skip_bad)
        if reused := len({row for row, _ in jobs}) - len(to_encode):
            log.info("Reusing the cached features of %s.", counted(reused, "clip"))
        damaged: Faults = {}
        for specs, own in self._passes(missing):
            late, damage = self._encode(specs, [job for job in own if job[0] not in faults])
            faults, damaged = faults | _of_all_ranks(late), damaged | _of_all_ranks(damage)
        for row in sorted(damaged):
            log.warning("%s", clips.clips[row].problem(damaged[row]))
        _warn_of_doubts(clips, _of_all_ranks(self._doubts))
        problems = _require_usable(clips, faults, skip_bad)
        for problem in problems:
            log.warning("Skipped %s", problem)
        if rank_count() > 1:
            for owner, share in enumerate(from_all_ranks(features[rank() :: rank_count()])):
                features[owner :: rank_count()] = share
        for row in np.flatnonzero(held_out).tolist():
            features[row, 1:] = features[row, 0]
        return self._feature_set([row for row in range(len(clips)) if row not in faults], problems)

    def cached(self) -> FeatureSet:
        """Return the clips whose every view is in the cache. Their files are not needed."""
        rows = range(len(self._clips))
        jobs = [(row, view) for row in rows for view in self._views]
        missing = {row for spec in self._encoders for row, _ in self._read_cache(spec, jobs)}
        return self._feature_set([row for row in rows if row not in missing], ())

    def _feature_set(self, kept: list[int], problems: tuple[Problem, ...]) -> FeatureSet:
        for place, row in enumerate(kept):  # In place, since a copy would double the memory.
            self._features[place] = self._features[row]
        features, clips = self._features[: len(kept)], self._clips.select(kept)
        return FeatureSet(
            source=clips.source,
            features=features[:, 0],
            views=features[:, 1:],
            ids=clips.ids,
            labels=clips.labels,
            splits=clips.splits,
            hashes=clips.hashes,
            encoders=self._encoders,
            problems=problems,
            clips=clips.clips,
            given_groups=tuple(clips.groups) if any(clips.groups) else (),
        )

    def _put(self, spec: FeatureSpec, job: Job, streams: list[Floats]) -> None:
        row, view = job
        self._features[row, view.number, :, self._columns[spec]] = join_streams(
            streams, self._shape
        )

    def _entry(self, spec: FeatureSpec, job: Job, precision: str) -> tuple[str, str]:
        """Return the clip's hash and the key, which together name a job's entry in the cache."""
        clip = self._clips.clips[job[0]]
        return clip.hash, cache_key(spec, clip.hash, job[1], precision)

    def _read_cache(self, spec: FeatureSpec, jobs: list[Job]) -> list[Job]:
        """Fill in what the cache has, and return the jobs that remain."""

        def fill(jobs: list[Job], precision: str, cache: FeatureCache) -> list[Job]:
            missing = []
            for job in jobs:
                if streams := cache.get(*self._entry(spec, job, precision), spec):
                    self._put(spec, job, streams)
                else:
                    missing.append(job)
            return missing

        cache, reference = self._cache, reference_precision(spec)
        if cache and (jobs := fill(jobs, reference, cache)):
            for precision in self._encoding(spec).precisions():
                jobs = jobs if precision == reference else fill(jobs, precision, cache)
        return jobs

    def _passes(
        self, missing: dict[FeatureSpec, list[Job]]
    ) -> Iterator[tuple[Sequence[FeatureSpec], list[Job]]]:
        """The encoders take together the jobs that they all lack, and then each one its others."""
        first, *others = missing.values()
        common = set(first).intersection(*others) if self._shares_reading else set()
        yield self._encoders, [job for job in first if job in common]
        for spec, own in missing.items():
            yield [spec], [job for job in own if job not in common]

    @property
    def _shares_reading(self) -> bool:
        """Frames at their full size are too large to wait for a second encoder."""
        first = self._encoders[0]
        is_local = isinstance(self._encoding(first), LocalEncoding)
        return is_local and rendering_for(first).side is not None

    def _encode(self, specs: Sequence[FeatureSpec], jobs: list[Job]) -> tuple[Faults, Faults]:
        """Return the clips that failed in decoding, and those that were read despite damage."""
        if not jobs:
            return {}, {}
        faults, damaged = {}, {}
        work = [(self._clips.clips[row], view) for row, view in jobs]
        encodings, stage = list(map(self._encoding, specs)), "Encoding clips"
        results: Iterator[tuple[int, tuple[Encoded, ...]]]
        if specs[1:]:
            results = enumerate(run_together(cast(list[LocalEncoding], encodings), work))
        else:
            results = ((place, (result,)) for place, result in encodings[0].run(work))
        stage += f" with {specs[0].family}" * (len(specs) < len(self._encoders))
        with self._progress.stage(stage, len(jobs)) as advance:
            for place, own in results:
                row, view = job = jobs[place]
                for spec, result in zip(specs, own, strict=True):
                    if result.streams is None:
                        faults[row] = str(result.fault)
                    else:
                        self._keep(spec, job, result.streams, result)
                    if result.damage and not view.number:
                        damaged[row] = result.damage
                    if result.doubts:
                        self._doubts[row] = result.doubts
                advance()
        return faults, damaged

    def _keep(self, spec: FeatureSpec, job: Job, streams: list[Floats], result: Encoded) -> None:
        if not all(np.isfinite(stream).all() for stream in streams):
            raise BackboneError(f"Backbone {spec.backbone} gives NaN features.")
        self._put(spec, job, streams)
        if self._cache and not result.damage:  # A damaged clip is to be reported every time.
            self._cache.put(*self._entry(spec, job, result.precision), streams)


def usable_clips(clips: ClipSet, spec: SourceSpec, progress: Progress, skip_bad: bool) -> ClipSet:
    """Find the clips that extraction will keep, by decoding them without encoding any."""
    faults = _faults(clips, list(range(len(clips))), centres(spec.frames), spec.encoders, progress)
    usable = clips.select([row for row in range(len(clips)) if row not in faults])
    return replace(usable, problems=_require_usable(clips, faults, skip_bad))


def _faults(
    clips: ClipSet,
    rows: list[int],
    positions: Floats,
    encoders: Sequence[FeatureSpec],
    progress: Progress,
) -> Faults:
    rendering = rendering_for(*encoders)
    verdicts = try_clips(clips.select(rows).clips, positions, rendering, progress)
    return {row: v.fault for row, v in zip(rows, verdicts, strict=True) if v.fault}


def _warn_of_doubts(clips: ClipSet, doubts: dict[int, tuple[str, ...]]) -> None:
    rows = sorted(doubts)
    for row in rows[:MOST_DOUBTED_CLIPS_SHOWN]:
        for cause in doubts[row]:
            log.warning("%s", clips.clips[row].problem(cause))
    if hidden := len(rows[MOST_DOUBTED_CLIPS_SHOWN:]):
        remedy = Remedy("{} lists them.", Command("check"))
        log.warning("There are such doubts about %s. %s", counted(hidden, "other clip"), remedy)


def _of_all_ranks(by_row: dict[int, Cause]) -> dict[int, Cause]:
    return {row: cause for own in from_all_ranks(by_row) for row, cause in own.items()}


def _require_usable(clips: ClipSet, faults: Faults, skip_bad: bool) -> tuple[Problem, ...]:
    problems = tuple(clips.clips[row].problem(faults[row]) for row in sorted(faults))
    if problems and not skip_bad:
        raise UnusableClipsError(problems)
    return problems
