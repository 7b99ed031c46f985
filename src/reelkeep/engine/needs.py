"""Refusing, before any long work, what cannot give a method what it needs."""

from collections.abc import Sequence

from reelkeep.backbones.describe import describe, geometry, known_geometry, require_text
from reelkeep.backbones.hub import checkpoint_of, require_tokenizer
from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.machine import memory_bytes
from reelkeep.core.spec import FeatureSpec
from reelkeep.core.text import byte_size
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
    if record.features.speed != "exact" and (needs.frames or record.features.adapter):
        what = method if needs.frames else "An adapter"
        raise SettingsError(f"{what} is trained inside the encoder, so it needs --speed exact.")
    if needs.text and not record.tasks:
        if record.backbone is None:
            raise _unknown_origin(method)
        sizes = geometry(record.spec) if record.spec and not from_file else None
        if sizes := sizes or known_geometry(record.backbone):
            require_text(record.backbone, sizes, method)


def made_ready(record: Record, names: Sequence[str]) -> Record:
    """The record, about to learn. `names` are all classes that it is going to know."""
    settings, text_width = method_settings(record), 0
    if settings.needs().text:
        spec = text_spec(record, record.method)
        sizes = geometry(spec)
        require_text(spec.backbone, sizes, record.method)
        require_tokenizer(checkpoint_of(spec))
        record, text_width = record.changed(text_weights=spec.weights), sizes.text_width
    settings.require_fit(names, text_width)
    if record.shape and (needed := settings.least_working_bytes(record.shape)) > memory_bytes():
        raise DataError(
            f"Features of width {record.shape.width:,} are too wide: {record.method} needs at "
            f"least {byte_size(needed)} of memory for them, and this process may use "
            f"{byte_size(memory_bytes())}. Reduce the width, for example with PCA."
        )
    return record


def text_spec(record: Record, purpose: str) -> FeatureSpec:
    """The spec of the backbone whose text encoder fits the model's features."""
    if record.features.adapter:
        raise SettingsError(
            f"{purpose} compares features with text, which this model's adapter has moved them "
            "away from. Use a model without an adapter."
        )
    if record.backbone is None:
        raise _unknown_origin(purpose)
    framing, frames = record.features.framing, record.features.frames
    spec = record.spec or describe(record.backbone, framing, frames, weights=record.text_weights)
    if record.shape and spec.width != record.shape.width:
        raise DataError(
            f"The features have width {record.shape.width}, but those of {spec.backbone} have "
            f"{spec.width}, before any projection. Name the backbone that made them."
        )
    if record.text_weights not in (None, spec.weights):
        raise DataError(
            f"This model's class names were read by other weights than those of {spec.backbone}. "
            "Give --backbone the one that it was started with."
        )
    return spec


def _unknown_origin(purpose: str) -> DataError:
    return DataError(
        f"{purpose} needs the text encoder of the backbone that made these features, and their "
        "origin is unknown. Name it with --backbone, such as siglip or clip."
    )
