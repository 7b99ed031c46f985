"""Clips -> a feature file."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reelkeep.backbones.describe import describe
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.settings import DEFAULT_PRESET, FeatureSettings
from reelkeep.data.feature_file import write_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.identity import identify
from reelkeep.data.sources import open_data
from reelkeep.features.cache import FeatureCache, cache_folder
from reelkeep.features.extractor import Extractor
from reelkeep.features.views import augmented_views


def extract_to_file(
    data: Path,
    out: Path,
    backbone: str,
    settings: Mapping[str, Any],
    *,
    device: str,
    cache: bool,
    skip_bad: bool,
    progress: Progress,
) -> FeatureSet:
    chosen = FeatureSettings.resolve(DEFAULT_PRESET, settings, "extract")
    clips = open_data(data, need_labels=False)
    if isinstance(clips, FeatureSet):
        raise DataError(f"{data}: these are features already. Give a folder or a list of clips.")
    _require_writable(out)
    spec = describe(backbone, chosen.framing, chosen.frames)
    extractor = Extractor(spec, device, FeatureCache(cache_folder()) if cache else None, progress)
    views = augmented_views(chosen.views, chosen.flip)
    features = extractor.extract(identify(clips, progress), views, skip_bad)
    if not len(features):
        raise DataError(f"{data}: none of the clips can be used.")
    try:
        write_feature_file(out, features)
    except OSError as error:
        raise DataError(f"{out}: cannot be written: {error.strerror}.") from None
    return features


def _require_writable(out: Path) -> None:
    """Find out before the long work, not after it."""
    if out.suffix.lower() != ".npz" or out.is_dir():
        raise DataError(f"{out}: --out must name a file that ends in .npz.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise DataError(f"{out}: cannot be written: {error.strerror}.") from None
