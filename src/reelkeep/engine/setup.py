"""From a user's choices to a model's record."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reelkeep.core.errors import SettingsError
from reelkeep.core.settings import DEFAULT_PRESET, FeatureSettings, split_settings
from reelkeep.methods.registry import admit, same_method, settings_class
from reelkeep.methods.settings.base import MethodSettings
from reelkeep.storage.snapshot import Record

ORIGIN = {"framing", "speed"}


def new_record(method: str, preset: str, settings: Mapping[str, Any], seed: int) -> Record:
    of_features, of_method = split_settings(settings)
    resolved = settings_class(method).resolve(preset, of_method, method)
    return Record(
        method=method,
        preset=preset,
        seed=checked_seed(seed),
        settings=resolved.model_dump(mode="json"),
        features=FeatureSettings.resolve(DEFAULT_PRESET, of_features, method),
    )


def method_settings(record: Record) -> MethodSettings:
    kind = settings_class(record.method)
    return kind.resolve(DEFAULT_PRESET, record.settings, record.method)


def with_choices(
    record: Record, method: str | None = None, preset: str | None = None, seed: int | None = None
) -> Record:
    """An existing model's record. Its method and preset may be named again, but not changed."""
    if method is not None:
        if not same_method(record.method, method):
            raise _cannot_become("method", record.method, method)
        record = record.changed(method=admit(method))
    if preset not in (None, record.preset):
        raise _cannot_become("preset", record.preset, preset)
    return record if seed is None else record.changed(seed=checked_seed(seed))


def with_settings(record: Record, settings: Mapping[str, Any]) -> Record:
    """An existing model's record, with settings for the tasks to come."""
    of_features, of_method = split_settings(settings)
    if of_method:
        changed = method_settings(record).updated(of_method, record.method)
        record = record.changed(settings=changed.model_dump(mode="json"))
    features = record.features
    if record.spec is None:  # Naming the features' origin may set these.
        given = FeatureSettings.resolve(DEFAULT_PRESET, of_features, record.method)
        features = features.model_copy(update=given.model_dump(include=ORIGIN & set(of_features)))
    return record.changed(features=features.updated(of_features, record.method))


def checked_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise SettingsError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    return int(seed)


def _cannot_become(kind: str, stored: str, asked: str | None) -> SettingsError:
    return SettingsError(
        f"This model's {kind} is {stored}, and it cannot become {asked}. "
        f"Leave --{kind} out, or start a new model."
    )
