"""Configure a model from a user's choices, and check that its method can work with them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reelkeep.core.errors import DataError, Option, Remedy, Setting, SettingsError
from reelkeep.core.machine import memory_bytes
from reelkeep.core.ranks import require_agreement
from reelkeep.core.settings import (
    DEFAULT_PRESET,
    ENCODER_SETTINGS,
    FeatureSettings,
    SourceSpec,
    split_settings,
)
from reelkeep.core.text import byte_size
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.encoders.describe import family_of, geometry, known_geometry, require_text
from reelkeep.encoders.hub import checkpoint_of, require_tokenizer
from reelkeep.encoders.registry import TRAINED_BACKBONE
from reelkeep.encoders.resolve import DECLARABLE, text_spec, unknown_origin
from reelkeep.model.record import Record
from reelkeep.model.registry import admit, method_settings, same_method, settings_class


def new_record(method: str, preset: str, settings: Mapping[str, Any], seed: int) -> Record:
    of_features, of_method = split_settings(settings, settings_class(method).model_fields)
    resolved = settings_class(method).resolve(preset, of_method, method)
    source = SourceSpec(
        settings=FeatureSettings.resolve(DEFAULT_PRESET, of_features, method),
        backbone=TRAINED_BACKBONE if resolved.needs().trains_backbone else None,
    )
    return Record(
        method=method,
        preset=preset,
        seed=checked_seed(seed),
        settings=resolved.model_dump(mode="json"),
        source=source,
    )


def with_choices(
    record: Record, method: str | None = None, preset: str | None = None, seed: int | None = None
) -> Record:
    """Apply choices to a stored model. Its method and preset may be repeated, not changed."""
    if method is not None:
        if not same_method(record.method, method):
            raise _cannot_become("method", record.method, method)
        record = record.changed(method=admit(method))
    if preset not in (None, record.preset):
        raise _cannot_become("preset", record.preset, preset)
    return record if seed is None else record.changed(seed=checked_seed(seed))


def with_settings(record: Record, settings: Mapping[str, Any]) -> Record:
    """Apply settings to a stored model, for the tasks to come."""
    of_features, of_method = split_settings(settings, record.settings)
    if of_method:
        changed = method_settings(record).updated(of_method, record.method)
        record = record.changed(settings=changed.model_dump(mode="json"))
    return record.changed(source=updated_source(record.source, of_features, record.method))


def updated_source(source: SourceSpec, values: Mapping[str, Any], owner: str) -> SourceSpec:
    """Apply feature settings to a stored source, unless they would change its features."""
    current = source.settings
    if source.streams and values.get("zoom") == "auto":  # It has made its choice.
        values = {**values, "zoom": current.zoom}
    if "frames" in values:
        current = current.model_copy(update={"frames": current.frames or source.frames})
    if not source.encoders:  # The user may still state what made features of unknown origin.
        given = FeatureSettings.resolve(DEFAULT_PRESET, values, owner)
        current = current.model_copy(
            update=given.model_dump(include=(DECLARABLE | ENCODER_SETTINGS) & set(values))
        )
    return source.with_settings(**current.updated(values, owner).model_dump(include=set(values)))


def require_video(record: Record, data: DataSet | None) -> None:
    if isinstance(data, FeatureSet) and method_settings(record).needs().frames:
        raise DataError(
            f"{record.method} runs the encoder itself, so it needs the videos, not their features.",
            "Give clips, or choose another method.",
            input=data.source,
        )


def check_requirements(record: Record, data: DataSet | None) -> None:
    """Refuse a source or data that the method cannot work with. Nothing is downloaded."""
    method, source, needs = record.method, record.source, method_settings(record).needs()
    require_video(record, data)
    if source.settings.adapter and (needs.text or needs.frames):
        raise SettingsError(f"{method} works with the encoder as it is.", "Leave out the adapter.")
    family = _known_family(source)
    if needs.trains_backbone and family not in (None, "resnet"):
        raise SettingsError(
            f"{method} trains a ResNet, which {source.backbone} is not.",
            Remedy("Leave out {}, or give one such as {}.", Option("backbone"), TRAINED_BACKBONE),
        )
    if needs.frames or source.settings.adapter:
        inside = f"{method if needs.frames else 'An adapter'} is trained inside the encoder"
        if source.settings.speed != "exact":
            raise SettingsError(
                f"{inside}, so it cannot use the speed {source.settings.speed}.",
                Remedy("Use {}.", Setting("speed", "exact")),
            )
        if source.encoders[1:] or any(spec.streams for spec in source.encoders):
            raise SettingsError(f"{inside}, so it needs one image backbone, not {source.backbone}.")
        if family == "resnet" and not needs.trains_backbone:
            raise SettingsError(f"{inside}, so it needs a transformer, not {source.backbone}.")
    if needs.text and not record.tasks:
        if source.backbone is None:
            raise unknown_origin(method)
        if sizes := known_geometry(source.backbone):
            require_text(source.backbone, sizes, method)


def _known_family(source: SourceSpec) -> str | None:
    if source.encoders:
        return source.encoders[0].family
    return family_of(name) if (name := source.backbone) and known_geometry(name) else None


def ready_to_learn(record: Record, data: DataSet, names: Sequence[str]) -> Record:
    """Check the method's requirements before any clip is encoded, and fetch its text encoder.

    `names` are all classes that the model will know afterwards.
    """
    check_requirements(record, data)
    require_agreement("their model, backbone or settings", record.identity)
    settings, source, text_width = method_settings(record), record.source, 0
    if settings.needs().text:
        spec = text_spec(source, record.method)
        require_text(spec.backbone, sizes := geometry(spec), record.method)
        require_tokenizer(checkpoint_of(spec))
        source, text_width = source.changed(text_weights=spec.weights), sizes.text_width
    settings.require_fit(names, text_width)
    if source.shape and (needed := settings.least_working_bytes(source.shape)) > memory_bytes():
        raise DataError(
            f"Features of width {source.shape.width:,} are too wide: {record.method} needs at "
            f"least {byte_size(needed)} of memory for them, and this process may use "
            f"{byte_size(memory_bytes())}.",
            "Reduce the width, for example with PCA.",
        )
    return record.changed(source=source)


def checked_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise SettingsError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    return int(seed)


def _cannot_become(kind: str, stored: str, asked: str | None) -> SettingsError:
    return SettingsError(
        f"This model's {kind} is {stored}, and it cannot become {asked}.",
        Remedy("Leave {} out, or start a new model.", Option(kind)),
    )
