"""The feature source: the one object that says how a model's features are made, and makes them."""

import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from pathlib import Path
from typing import TypeVar

import numpy as np

from reelkeep.core.arrays import Arrays, Floats
from reelkeep.core.errors import (
    BackboneError,
    Command,
    DataError,
    ModelError,
    Option,
    Remedy,
    UnusableClipsError,
)
from reelkeep.core.files import arrays_hash
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_all_ranks, rank, rank_count, require_agreement
from reelkeep.core.results import Problem
from reelkeep.core.settings import SourceSpec
from reelkeep.core.spec import FeatureSpec, join_streams, shape_of
from reelkeep.core.text import counted
from reelkeep.data.check import try_clips
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import identify
from reelkeep.data.sources import DataSet
from reelkeep.encoders.cache import PIPELINE_VERSION, FeatureCache, cache_folder
from reelkeep.encoders.cluster import Cluster, RayEncoding
from reelkeep.encoders.encoding import (
    Encoding,
    LocalEncoding,
    possible_precisions,
    reference_precision,
)
from reelkeep.encoders.resolve import (
    Asked,
    relocate,
    resolve_for_file,
    resolve_for_video,
    with_video_defaults,
)
from reelkeep.encoders.views import View, augmented_views, rendering_for
from reelkeep.video.reader import centres

log = logging.getLogger(__name__)

Job = tuple[int, View]  # A row of the clip set, and one of its views.
Faults = dict[int, str]
Cause = TypeVar("Cause")
FIRST_FRAME = np.zeros(1)
MOST_DOUBTED_CLIPS_SHOWN = 5


class Extraction:
    """Makes the features of identified clips. An encoder is loaded only for uncached ones."""

    def __init__(self, source: "FeatureSource", clips: ClipSet, views: Sequence[View]) -> None:
        self._source, self._clips, self._views = source, clips, [View(), *views]
        self._shape = shape_of(source.encoders)
        self._doubts: dict[int, tuple[str, ...]] = {}
        self._features = np.zeros((len(clips), len(self._views), *self._shape), np.float32)
        ends = accumulate((spec.shape.width for spec in source.encoders), initial=0)
        self._columns = dict(zip(source.encoders, starmap(slice, pairwise(ends)), strict=True))

    def run(self, skip_bad: bool) -> FeatureSet:
        """Test and validation clips are not augmented: they repeat their plain view."""
        clips, features = self._clips, self._features
        faults = {row: clip.fault for row, clip in enumerate(clips.clips) if clip.fault}
        held_out = [split in ("val", "test") for split in clips.splits]
        jobs = [
            (row, view)
            for row in range(rank(), len(clips), rank_count())
            for view in self._views[: 1 if held_out[row] else None]
            if row not in faults
        ]
        if self._source.cache:
            self._source.cache.tag(clips.clips)
        missing = {spec: self._read_cache(spec, jobs) for spec in self._source.encoders}
        to_encode = sorted({row for own in missing.values() for row, _ in own})
        if not skip_bad:  # Opening is cheap and encoding is not, so bad files are found first.
            faults |= _of_all_ranks(_faults(clips, to_encode, FIRST_FRAME, self._source))
            _require_usable(clips, faults, skip_bad)
        if reused := len({row for row, _ in jobs}) - len(to_encode):
            log.info("Reusing the cached features of %s.", counted(reused, "clip"))
        damaged: Faults = {}
        for spec, own in missing.items():
            late, damage = self._encode(spec, [job for job in own if job[0] not in faults])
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
        missing = {row for spec in self._source.encoders for row, _ in self._read_cache(spec, jobs)}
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
            encoders=self._source.encoders,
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
        return clip.hash, self._source.cache_key(spec, clip, job[1], precision)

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

        cache, reference = self._source.cache, reference_precision(spec)
        if cache and (jobs := fill(jobs, reference, cache)):
            for precision in self._source.encoding(spec).precisions():
                jobs = jobs if precision == reference else fill(jobs, precision, cache)
        return jobs

    def _encode(self, spec: FeatureSpec, jobs: list[Job]) -> tuple[Faults, Faults]:
        """Return the clips that failed in decoding, and those that were read despite damage."""
        if not jobs:
            return {}, {}
        faults, damaged, source = {}, {}, self._source
        results = source.encoding(spec).run([(self._clips.clips[row], view) for row, view in jobs])
        stage = f"Encoding clips with {spec.family}" if source.encoders[1:] else "Encoding clips"
        with source.progress.stage(stage, len(jobs)) as advance:
            for place, (streams, precision, damage, fault, doubts) in results:
                row, view = job = jobs[place]
                if streams is None:
                    faults[row] = str(fault)
                elif not all(np.isfinite(stream).all() for stream in streams):
                    raise BackboneError(f"Backbone {spec.backbone} gives NaN features.")
                else:
                    self._put(spec, job, streams)
                    if source.cache and not damage:  # A damaged clip is to be reported every time.
                        source.cache.put(*self._entry(spec, job, precision), streams)
                if damage and not view.number:
                    damaged[row] = damage
                if doubts:
                    self._doubts[row] = doubts
                advance()
        return faults, damaged


def usable_clips(clips: ClipSet, source: "FeatureSource", skip_bad: bool) -> ClipSet:
    """Find the clips that extraction will keep, by decoding them without encoding any."""
    faults = _faults(clips, list(range(len(clips))), centres(source.spec.frames), source)
    usable = clips.select([row for row in range(len(clips)) if row not in faults])
    return replace(usable, problems=_require_usable(clips, faults, skip_bad))


def _faults(clips: ClipSet, rows: list[int], positions: Floats, source: "FeatureSource") -> Faults:
    rendering = rendering_for(*source.encoders)
    verdicts = try_clips(clips.select(rows).clips, positions, rendering, source.progress)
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


@dataclass(frozen=True)
class FeatureSource:
    """`spec` and `adapter` are what a model stores. The other fields come from the command.

    A source never changes. Resolving gives a new one, which shares the encoders already loaded.
    """

    spec: SourceSpec
    adapter: Arrays | None = None
    asked: Asked = field(default_factory=Asked)
    device: str = "auto"
    use_cache: bool = True
    progress: Progress = field(default_factory=Progress)
    cluster: Cluster | None = None
    video_defaults: bool = False  # Whether a new source gets the video encoders unless told not to.
    _loaded: dict[FeatureSpec, LocalEncoding] = field(default_factory=dict)

    @property
    def encoders(self) -> tuple[FeatureSpec, ...]:
        return self.spec.encoders

    @cached_property
    def located(self) -> "FeatureSource":
        """This source, with its weights where the user says that they are now."""
        spec = relocate(self.spec, self.asked.backbone)
        return self.with_spec(spec) if self.encoders else replace(self, spec=spec)

    @cached_property
    def for_video(self) -> "FeatureSource":
        """This source with its encoders, which may take a download."""
        spec = self.located.spec
        if self.video_defaults:
            spec = with_video_defaults(spec, self.asked, self.device)
        return self.with_spec(resolve_for_video(spec, self.progress))

    def resolved_for(self, data: DataSet) -> "FeatureSource":
        """Return this source with what the data tells of it, or refuse data that does not fit."""
        if isinstance(data, ClipSet):
            return self.for_video
        known = self.located if self.encoders else self
        return self.with_spec(resolve_for_file(known.spec, known.asked, data))

    def require_views(self, data: DataSet) -> None:
        """Refuse a feature file that has other augmented views than the user asked for."""
        wanted = self.spec.settings.views
        if isinstance(data, ClipSet) or "views" not in self.asked.settings:
            return
        if (found := data.views.shape[1]) != wanted:
            raise DataError(
                f"it holds {found} augmented views, not {wanted}.",
                Remedy("Views are made from video: give them to {}.", Command("extract")),
                input=data.source,
            )

    def with_spec(self, spec: SourceSpec) -> "FeatureSource":
        """Go on with a spec that already has the backbone which the user named."""
        same = spec.encoders == self.encoders
        asked = self.asked._replace(backbone=None)
        return replace(self, spec=spec, asked=asked, _loaded=self._loaded if same else {})

    def with_adapter(self, weights: Arrays) -> "FeatureSource":
        (encoder,) = self.encoders
        adapted = encoder.model_copy(update={"adapter": arrays_hash(weights)})
        return replace(self.with_spec(self.spec.changed(encoders=(adapted,))), adapter=weights)

    def identify(self, data: DataSet) -> DataSet:
        """Give each clip the hash of its content, which its features are cached under."""
        require_agreement("their model, backbone or settings", self.spec.identity)
        data = identify(data, self.progress) if isinstance(data, ClipSet) else data
        require_agreement("their clips or labels", lambda: [data.hashes, data.labels, data.splits])
        return data

    def note_groups(self, data: DataSet) -> None:
        """Tell the cache whose identified clips are, in case they come later without a list."""
        if self.cache and isinstance(data, ClipSet):
            self.cache.tag(clip for clip in data.clips if clip.group)

    def usable(self, clips: ClipSet, skip_bad: bool) -> ClipSet:
        return usable_clips(clips, self, skip_bad)

    def features(self, data: DataSet, *, augment: bool, skip_bad: bool) -> FeatureSet:
        """Return the features of identified data, for which this source was resolved."""
        if isinstance(data, FeatureSet):
            return data
        self._require_runnable()
        settings = self.spec.settings
        views = augmented_views(settings.views, settings.flip) if augment else []
        return Extraction(self, data, views).run(skip_bad)

    def cached_features(self, hashes: Iterable[str]) -> FeatureSet:
        """Return those of the clips with these hashes that the cache has, in all their views."""
        clips = ClipSet("the cache", tuple(Clip(Path(each), hash=each) for each in hashes))
        settings = self.spec.settings
        return Extraction(self, clips, augmented_views(settings.views, settings.flip)).cached()

    def cache_keys(self, clip_hash: str, views: int) -> list[str]:
        """List the keys that these encoders may have cached a clip under, on any device."""
        clip = Clip(Path(), hash=clip_hash)
        each_view = {View(), *augmented_views(views, False), *augmented_views(views, True)}
        return [
            self.cache_key(spec, clip, view, precision)
            for spec in self.encoders
            for view in each_view
            for precision in possible_precisions(spec)
        ]

    def local_encodings(self) -> list[LocalEncoding]:
        self._require_runnable()
        return list(map(self._local, self.encoders))

    def unload(self) -> None:
        self._loaded.clear()

    def encoding(self, spec: FeatureSpec) -> Encoding:
        if self.cluster:
            return RayEncoding(self.cluster, spec, self.device, self.adapter)
        return self._local(spec)

    @cached_property
    def cache(self) -> FeatureCache | None:
        return FeatureCache(cache_folder()) if self.use_cache else None

    def cache_folder(self, name: str) -> Path | None:
        return self.cache.folder / name if self.cache else None

    @staticmethod
    def cache_key(spec: FeatureSpec, clip: Clip, view: View, precision: str) -> str:
        """Each encoder is cached apart, so A+B reuses the features of A."""
        parts = [PIPELINE_VERSION, spec.identity(), clip.hash, str(view), precision]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def _local(self, spec: FeatureSpec) -> LocalEncoding:
        own = LocalEncoding(
            spec, self.device, self.adapter, progress=self.progress, joined=self.encoders
        )
        return self._loaded.setdefault(spec, own)

    def _require_runnable(self) -> None:
        if any(spec.adapter for spec in self.encoders) and not self.adapter:
            raise ModelError(
                "This model was learned from features that another model's adapter made, so it "
                "cannot read video.",
                Remedy(
                    "Give it features from {} with that model.", Command("extract", Option("model"))
                ),
            )
