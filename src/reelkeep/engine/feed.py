"""Getting features that fit a model, from video or from a feature file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from reelkeep.backbones.describe import describe, known_geometry
from reelkeep.backbones.hub import require_plausible
from reelkeep.backbones.registry import DEFAULT_BACKBONE, hub_name
from reelkeep.core.arrays import Arrays
from reelkeep.core.errors import DataError, ModelError
from reelkeep.core.progress import Progress
from reelkeep.core.spec import FeatureShape, FeatureSpec
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import identify
from reelkeep.data.lengths import clip_seconds
from reelkeep.data.sources import DataSet
from reelkeep.engine.needs import require_needs
from reelkeep.engine.setup import ORIGIN
from reelkeep.features.cache import GRAPHS, FeatureCache, cache_folder
from reelkeep.features.cluster import Cluster, RayEncoding
from reelkeep.features.encoding import LocalEncoding
from reelkeep.features.extractor import Extractor, usable_clips
from reelkeep.features.views import augmented_views
from reelkeep.storage.snapshot import Record, Snapshot


class Feed:
    """`backbone` and `settings` are only what the user asked for, without defaults."""

    def __init__(
        self,
        backbone: str | None,
        settings: Mapping[str, Any],
        device: str,
        cache: bool,
        progress: Progress,
        cluster: Cluster | None = None,
    ) -> None:
        self._cluster = cluster
        self.uncached: Path | None = None  # Where adapters go if there is no cache.
        self.backbone = backbone
        self.progress = progress
        self._asked = set(settings)
        self.device = device
        self.adapters: dict[str, Arrays] = {}  # Those trained so far, by their recipe.
        self._cache = FeatureCache(cache_folder()) if cache else None
        self._local: LocalEncoding | None = None

    def cache_folder(self, name: str) -> Path | None:
        return self._cache.folder / name if self._cache else None

    def identified(self, data: DataSet) -> DataSet:
        return identify(data, self.progress) if isinstance(data, ClipSet) else data

    def fit(self, record: Record, data: DataSet) -> Record:
        """The record, with what it learns of its features from this data. Refuses a misfit."""
        spec: FeatureSpec | None
        if isinstance(data, ClipSet):
            spec = self._video_spec(record)
            shape, source = spec.shape, f"Backbone {spec.backbone}"
        else:
            spec, shape, source = self._file_spec(record, data), data.shape, data.source
        _require_shape(record, shape, source, frames_asked="frames" in self._asked)
        features = {"frames": shape.frames, "adapter": self._has_adapter(record, data, spec)}
        record = record.changed(
            backbone=spec.backbone if spec else self.backbone or record.backbone,
            spec=spec,
            shape=shape,
            features=record.features.model_copy(
                update=features | (spec.model_dump(include=ORIGIN) if spec else {})
            ),
        )
        require_needs(record, data)
        return record

    def located(self, record: Record) -> Record:
        """The record, with its backbone where the user says that it is now."""
        spec = record.spec and self._relocated(record.spec)
        return record.changed(spec=spec, backbone=self.backbone or record.backbone)

    def usable(self, record: Record, clips: ClipSet, skip_bad: bool) -> ClipSet:
        return usable_clips(clips, record.features.frames, skip_bad, self.progress)

    def features(
        self, snapshot: Snapshot, data: DataSet, *, augment: bool, skip_bad: bool
    ) -> FeatureSet:
        """Features of identified data, for a record that was fitted to it."""
        record = snapshot.record
        if isinstance(data, FeatureSet):
            if augment:
                self.require_views(record, data)
            return data
        local = self.encoding(snapshot)
        on_cluster = self._cluster and RayEncoding(
            self._cluster, local.spec, self.device, local.adapter
        )
        views = augmented_views(record.features.views, record.features.flip) if augment else []
        extractor = Extractor(local.spec, on_cluster or local, self._cache, self.progress)
        return extractor.extract(data, views, skip_bad)

    @staticmethod
    def timed(data: FeatureSet) -> FeatureSet:
        """With its clips' lengths, which a timeline's window is taken from."""
        return replace(data, seconds=tuple(clip_seconds(data.clips))) if data.clips else data

    def encoding(self, snapshot: Snapshot) -> LocalEncoding:
        """The latest one is kept, with its loaded backbone."""
        spec = snapshot.record.spec
        assert spec is not None
        if spec.adapter and not snapshot.adapter:
            raise ModelError(
                "This model was learned from features that another model's adapter made, so it "
                "cannot read video. Give it features from `extract --model` with that model."
            )
        if self._local is None or self._local.spec != spec:
            graphs = cache_folder() / GRAPHS  # Even without the cache: they hold nothing of clips.
            self._local = LocalEncoding(spec, self.device, graphs, snapshot.adapter)
        return self._local

    def require_views(self, record: Record, data: FeatureSet) -> None:
        """Refuse a feature file that has other views than were asked for."""
        if "views" in self._asked and data.views.shape[1] != record.features.views:
            raise DataError(
                f"{data.source}: it holds {data.views.shape[1]} augmented views, not "
                f"{record.features.views}. Views are made from video: give them to `extract`."
            )

    def _has_adapter(self, record: Record, data: DataSet, spec: FeatureSpec | None) -> bool:
        if isinstance(data, ClipSet) and not record.tasks:
            return record.features.adapter
        found = bool(spec and spec.adapter)
        if record.features.adapter and not found:
            raise DataError(
                f"{data.source}: an adapter is trained inside the encoder, so it needs the videos, "
                "not their features. Give clips, or leave out the adapter."
            )
        if found and not record.features.adapter and (record.tasks or "adapter" in self._asked):
            raise DataError(
                f"{data.source}: its features were made with an adapter, and the model has none. "
                "Extract them again without --model."
            )
        return found

    def _video_spec(self, record: Record) -> FeatureSpec:
        if record.spec:
            return self._relocated(record.spec)
        backbone = self.backbone or record.backbone
        if backbone is None and record.tasks:
            raise ModelError(
                "This model was learned from features of unknown origin, so it cannot read video "
                "yet. Name the backbone that made them with --backbone, and their framing with "
                "--set framing=crop, pad or squash."
            )
        chosen = record.features
        return describe(backbone or DEFAULT_BACKBONE, chosen.framing, chosen.frames, chosen.speed)

    def _file_spec(self, record: Record, data: FeatureSet) -> FeatureSpec | None:
        if record.spec:
            if data.spec:
                record.spec.require_same(data.spec, data.source)
            return self._relocated(record.spec)
        named = self.backbone or record.backbone
        if data.spec is None:
            if self.backbone:
                _require_could_be_from(self.backbone, data)
            return None
        for key in sorted(ORIGIN):
            # Naming the origin of earlier features also declared these.
            declared = key in self._asked or (record.tasks and record.backbone)
            ours, theirs = getattr(record.features, key), getattr(data.spec, key)
            if declared and ours != theirs:
                raise DataError(
                    f"{data.source}: its {key} is {theirs}, not {ours}. Correct that setting, or "
                    "extract the features again."
                )
        return self._relocated(data.spec, named)

    def _relocated(self, spec: FeatureSpec, backbone: str | None = None) -> FeatureSpec:
        """The spec under the name that the user gave its weights, if they are the same weights."""
        backbone = backbone or self.backbone
        if not backbone or hub_name(backbone) == hub_name(spec.backbone):
            return spec
        named = describe(backbone, spec.framing, spec.frames, spec.speed)
        named = named.model_copy(update={"adapter": spec.adapter})
        spec.require_same(named, f"--backbone {backbone}")
        return named


def _require_could_be_from(backbone: str, data: FeatureSet) -> None:
    require_plausible(backbone)
    if (sizes := known_geometry(backbone)) and sizes.width != data.shape.width:
        raise DataError(
            f"{data.source}: its features have width {data.shape.width}, but those of {backbone} "
            f"have {sizes.width}. Name the backbone that made them, or leave --backbone out."
        )


def _require_shape(record: Record, shape: FeatureShape, source: str, frames_asked: bool) -> None:
    if record.tasks and shape != record.shape:
        raise DataError(
            f"{source}: its features are {shape}, but the model takes {record.shape}. "
            "Use the backbone and number of frames that the model was started with."
        )
    if frames_asked and shape.frames != record.features.frames:
        raise DataError(
            f"{source}: it has {shape.frames} frames a clip, not {record.features.frames}. "
            "Leave the setting out, or extract the features again."
        )
