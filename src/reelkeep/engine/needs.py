"""Refusing, before any long work, what cannot give a method what it needs."""

from reelkeep.backbones.describe import describe, geometry, known_geometry, require_text
from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.setup import method_settings
from reelkeep.storage.snapshot import Record


def require_needs(record: Record, data: DataSet | None) -> None:
    """For a record that was fitted to the data. It downloads nothing."""
    method = record.method
    needs, from_file = method_settings(record).needs(), isinstance(data, FeatureSet)
    if needs.frames and isinstance(data, FeatureSet):
        raise DataError(
            f"{data.source}: {method} runs the encoder with prompts, so it needs the videos, "
            "not their features. Give clips, or choose another method."
        )
    if record.features.adapter and (needs.text or needs.frames):
        raise SettingsError(f"{method} works with the encoder as it is. Leave out the adapter.")
    if needs.text and not record.tasks:
        if record.backbone is None:
            raise _unknown_origin(method)
        sizes = geometry(record.spec) if record.spec and not from_file else None
        if sizes := sizes or known_geometry(record.backbone):
            require_text(record.backbone, sizes, method)


def text_spec(record: Record, purpose: str) -> FeatureSpec:
    """The spec of the backbone whose text encoder fits the model's features."""
    if record.features.adapter:
        raise SettingsError(
            f"{purpose} compares features with text, which this model's adapter has moved them "
            "away from. Use a model without an adapter."
        )
    if record.spec:
        return record.spec
    if record.backbone is None:
        raise _unknown_origin(purpose)
    return describe(record.backbone, record.features.framing, record.features.frames)


def _unknown_origin(purpose: str) -> DataError:
    return DataError(
        f"{purpose} needs the text encoder of the backbone that made these features, and their "
        "origin is unknown. Name it with --backbone, such as siglip or clip."
    )
