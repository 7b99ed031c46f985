"""Fitting a record to a bench's data, with the same refusals in a plan as in a run."""

from pathlib import Path
from typing import Any

from reelkeep.backbones.describe import describe
from reelkeep.bench.published import same_backbone
from reelkeep.core.errors import DataError
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.feed import Feed
from reelkeep.storage.snapshot import Record

WIDTHS = {"siglip": 768, "clip": 768, "vit": 768, "dinov2-small": 384}


def known_width(backbone: str) -> int | None:
    """None where it would take a download."""
    width = next((width for name, width in WIDTHS.items() if same_backbone(backbone, name)), None)
    if width is None and Path(backbone).is_dir():
        return describe(backbone, "crop", 1).width
    return width


def fitted(feed: Feed, record: Record, data: DataSet) -> Record:
    record = feed.fit(record, data)
    if isinstance(data, FeatureSet):
        feed.features(record, data, augment=True, skip_bad=False)  # Refuses other views.
        width = known_width(record.backbone) if record.backbone and not data.spec else None
        if width not in (None, data.shape.width):
            raise DataError(
                f"{data.source}: its features have width {data.shape.width}, but those of "
                f"{record.backbone} have {width}. Name the backbone that made them, or leave "
                "--backbone out."
            )
    return record


def shown_settings(record: Record, data: DataSet | None) -> dict[str, Any]:
    """Every setting, resolved. A feature file's views are used without being asked for."""
    views = {"views": data.views.shape[1]} if isinstance(data, FeatureSet) else {}
    return record.settings | record.features.model_dump() | views
