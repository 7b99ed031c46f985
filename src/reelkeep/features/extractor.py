"""Encoding clips, each only once."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reelkeep.core.arrays import Arrays, Floats, Pixels
from reelkeep.core.errors import BackboneError, UnusableClipsError, VideoError
from reelkeep.core.parallel import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.results import Problem
from reelkeep.core.spec import FeatureSpec
from reelkeep.core.text import counted
from reelkeep.data.check import try_clips
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.features.cache import FeatureCache, cache_key
from reelkeep.features.views import View, render
from reelkeep.video.reader import centres

if TYPE_CHECKING:
    from reelkeep.backbones.encoder import FrameEncoder
    from reelkeep.backbones.inside import AdaptedEncoder

log = logging.getLogger(__name__)

Job = tuple[int, View]  # A row of the clip set, and one of its views.


class Extractor:
    """Loads its backbone, and torch, only when a clip is missing from the cache."""

    def __init__(
        self,
        spec: FeatureSpec,
        device: str,
        cache: FeatureCache | None,
        progress: Progress,
        adapter: Arrays | None = None,
    ) -> None:
        self.spec = spec
        self._adapter = adapter
        self._device = device
        self._cache = cache
        self._progress = progress

    def extract(
        self, clips: ClipSet, views: Sequence[View] = (), skip_bad: bool = False
    ) -> FeatureSet:
        """Features of identified clips. Test and validation clips repeat their plain view.

        Decoding is cheap and encoding is not, so every new clip is tried before any is encoded.
        """
        features = np.zeros((len(clips), 1 + len(views), *self.spec.shape), np.float32)
        faults = {row: clip.fault for row, clip in enumerate(clips.clips) if clip.fault}
        held_out = [split in ("val", "test") for split in clips.splits]
        jobs = [
            (row, view)
            for row in range(len(clips))
            for view in ([View()] if held_out[row] else [View(), *views])
            if row not in faults
        ]
        missing = self._from_cache(clips, jobs, features)
        faults |= self._try(clips, sorted({row for row, _ in missing}))
        self._require_usable(clips, faults, skip_bad)
        if reused := len({row for row, _ in jobs} - {row for row, _ in missing}):
            log.info("Reusing the cached features of %s.", counted(reused, "clip"))
        faults |= self._encode(clips, [job for job in missing if job[0] not in faults], features)
        problems = self._require_usable(clips, faults, skip_bad)
        for problem in problems:
            log.warning("Skipped %s", problem)

        features[held_out, 1:] = features[held_out, :1]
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
        ).select([row for row in range(len(clips)) if row not in faults])

    def usable(self, clips: ClipSet, skip_bad: bool) -> ClipSet:
        """The clips that `extract` will not leave out, found without encoding any."""
        verdicts = try_clips(clips.clips, centres(self.spec.frames), self._progress)
        faults = {row: verdict.fault for row, verdict in enumerate(verdicts) if verdict.fault}
        self._require_usable(clips, faults, skip_bad)
        return clips.select([row for row in range(len(clips)) if row not in faults])

    def _from_cache(self, clips: ClipSet, jobs: Iterable[Job], features: Floats) -> list[Job]:
        """Fill in what the cache has, and return the jobs that remain."""
        missing = []
        for row, view in jobs:
            key = cache_key(self.spec, clips.clips[row].hash, str(view))
            cached = self._cache.get(key, self.spec) if self._cache else None
            if cached is None:
                missing.append((row, view))
            else:
                features[row, view.number] = cached
        return missing

    def _try(self, clips: ClipSet, rows: list[int]) -> dict[int, str]:
        verdicts = try_clips(clips.select(rows).clips, centres(self.spec.frames), self._progress)
        for row, verdict in zip(rows, verdicts, strict=True):
            if verdict.damage:
                log.warning("%s", clips.clips[row].problem(verdict.damage))
        return {row: v.fault for row, v in zip(rows, verdicts, strict=True) if v.fault}

    def _encode(self, clips: ClipSet, jobs: list[Job], features: Floats) -> dict[int, str]:
        """Fill in `features`, and return the faults that only showed now."""
        if not jobs:
            return {}

        def pixels(job: Job) -> Pixels | VideoError:
            try:
                return render(clips.clips[job[0]], job[1], self.spec)
            except VideoError as error:
                return error

        faults, encoder = {}, self._encoder
        with self._progress.stage("Encoding clips", len(jobs)) as advance:
            for (row, view), frames in zip(jobs, ordered_map(pixels, jobs), strict=True):
                if isinstance(frames, VideoError):
                    faults[row] = frames.problem.cause
                else:
                    # One clip a pass: its features never depend on its neighbours, to the last bit.
                    features[row, view.number] = encoded = encoder.encode(frames)
                    if not np.isfinite(encoded).all():
                        raise BackboneError(f"Backbone {self.spec.backbone} gives NaN features.")
                    if self._cache:
                        key = cache_key(self.spec, clips.clips[row].hash, str(view))
                        self._cache.put(key, encoded)
                advance()
        return faults

    @cached_property
    def _encoder(self) -> "FrameEncoder | AdaptedEncoder":
        from reelkeep.backbones.device import choose_device
        from reelkeep.backbones.encoder import load_encoder
        from reelkeep.backbones.inside import AdaptedEncoder

        encoder = load_encoder(self.spec, choose_device(self._device))
        return AdaptedEncoder(encoder, self._adapter) if self._adapter else encoder

    @staticmethod
    def _require_usable(
        clips: ClipSet, faults: dict[int, str], skip_bad: bool
    ) -> tuple[Problem, ...]:
        problems = tuple(clips.clips[row].problem(faults[row]) for row in sorted(faults))
        if problems and not skip_bad:
            raise UnusableClipsError(problems)
        return problems
