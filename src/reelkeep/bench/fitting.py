"""Fitting a record to a bench's data, with the same refusals in a plan as in a run."""

from typing import Any

from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.origin import Origin
from reelkeep.storage.snapshot import Record


def fitted(origin: Origin, record: Record, data: DataSet) -> Record:
    record = origin.fit(record, data)
    origin.require_views(record, data)
    return record


def shown_settings(record: Record, data: DataSet | None) -> dict[str, Any]:
    """Every setting, resolved. A feature file's views are used without being asked for."""
    views = {"views": data.views.shape[1]} if isinstance(data, FeatureSet) else {}
    return record.settings | record.features.model_dump() | views
