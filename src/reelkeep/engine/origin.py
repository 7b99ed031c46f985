"""Where a model's features come from, and whether some data fits that."""

from collections.abc import Iterable

from reelkeep.backbones.describe import describe, known_geometry, require_family
from reelkeep.backbones.hub import require_plausible
from reelkeep.backbones.registry import DEFAULT_BACKBONE, hub_name
from reelkeep.core.errors import DataError, ModelError
from reelkeep.core.ranks import require_agreement
from reelkeep.core.spec import FeatureShape, FeatureSpec
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.needs import require_needs
from reelkeep.engine.setup import ORIGIN
from reelkeep.storage.snapshot import Record


class Origin:
    """`backbone` and the names of the `asked` settings are only the user's, without defaults."""

    def __init__(self, backbone: str | None, asked: Iterable[str]) -> None:
        self.backbone = backbone
        self._asked = set(asked)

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
        require_agreement("their model, backbone or settings", record.identity)
        return record

    def located(self, record: Record) -> Record:
        """The record, with its backbone where the user says that it is now."""
        spec = record.spec and self._relocated(record.spec)
        return record.changed(spec=spec, backbone=self.backbone or record.backbone)

    def require_views(self, record: Record, data: DataSet) -> None:
        """Refuse a feature file that has other views than were asked for."""
        if isinstance(data, ClipSet) or "views" not in self._asked:
            return
        if data.views.shape[1] != record.features.views:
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
        require_family(backbone, spec)
        named = describe(backbone, spec.framing, spec.frames, spec.speed, spec.weights)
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
