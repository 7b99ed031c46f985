"""Clips -> a feature file."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import rank
from reelkeep.core.settings import DEFAULT_PRESET, FeatureSettings
from reelkeep.data.feature_file import write_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import open_data
from reelkeep.engine.feed import Feed
from reelkeep.engine.origin import Origin
from reelkeep.engine.setup import new_record
from reelkeep.features.cluster import Cluster
from reelkeep.methods.registry import DEFAULT_METHOD
from reelkeep.storage.folder import ModelFolder
from reelkeep.storage.snapshot import Snapshot


def extract_to_file(
    data: Path,
    out: Path,
    backbone: str | None,
    settings: Mapping[str, Any],
    *,
    model: Path | None = None,
    cluster: Cluster | None = None,
    device: str,
    cache: bool,
    skip_bad: bool,
    progress: Progress,
) -> FeatureSet:
    """With `model`, the features are those that this model uses."""
    snapshot = _blank_model(model, settings)
    clips = open_data(data, need_labels=False)
    if isinstance(clips, FeatureSet):
        raise DataError(f"{data}: these are features already. Give a folder or a list of clips.")
    _require_writable(out)
    feed = Feed(device, cache, progress, cluster)
    snapshot = Snapshot(Origin(backbone, settings).fit(snapshot.record, clips), snapshot.state)
    features = feed.features(snapshot, feed.identified(clips), augment=True, skip_bad=skip_bad)
    if not len(features):
        raise DataError(f"{data}: none of the clips can be used.")
    if rank():
        return features
    del feed  # Writing gets the backbone's memory.
    try:
        write_feature_file(out, Feed.timed(features))
    except OSError as error:
        raise DataError(f"{out}: cannot be written: {error.strerror}.") from None
    return features


def _blank_model(model: Path | None, settings: Mapping[str, Any]) -> Snapshot:
    """A snapshot that says how clips become features, and names no method that must be loaded."""
    blank = new_record(DEFAULT_METHOD, DEFAULT_PRESET, {}, 0)
    if model:
        snapshot, _ = ModelFolder(model).load()
        plain = snapshot.record.features.model_copy(update={"views": 0})
        features = plain.updated(settings, "extract")
        return snapshot.changed(method=blank.method, settings=blank.settings, features=features)
    features = FeatureSettings.resolve(DEFAULT_PRESET, settings, "extract")
    if features.adapter:
        raise SettingsError("An adapter is trained by `learn`. Name the model with --model.")
    return Snapshot(blank.changed(features=features))


def _require_writable(out: Path) -> None:
    """Find out before the long work, not after it."""
    if out.suffix.lower() != ".npz" or out.is_dir():
        raise DataError(f"{out}: --out must name a file that ends in .npz.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise DataError(f"{out}: cannot be written: {error.strerror}.") from None
