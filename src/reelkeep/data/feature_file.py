"""Feature files: NumPy archives of features and labels."""

import hashlib
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from reelkeep.core.arrays import Arrays, Floats
from reelkeep.core.errors import DataError
from reelkeep.core.files import atomic_write
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import SPLIT_NAMES, class_name
from reelkeep.data.feature_set import FeatureSet

FORMAT_VERSION = 1
KEYS = ("features", "views", "ids", "labels", "splits", "hashes", "spec", "format_version")
# Encoders give values below a few hundred. Far larger ones overflow when they are squared.
LARGEST_VALUE = 1e9


def write_feature_file(path: Path, data: FeatureSet) -> None:
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "features": data.features}
    columns = {"ids": data.ids, "labels": data.labels, "splits": data.splits, "hashes": data.hashes}
    arrays |= {key: np.array(values) for key, values in columns.items() if any(values)}
    if data.views.shape[1]:
        arrays["views"] = data.views
    if data.spec:
        arrays["spec"] = data.spec.model_dump_json()
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def read_feature_file(path: Path) -> FeatureSet:
    try:
        return _parse(str(path), _load(path))
    except ValueError as error:
        raise DataError(f"{path}: {error}.") from None


def _load(path: Path) -> Arrays:
    if not zipfile.is_zipfile(path):
        raise ValueError("not a NumPy .npz archive, or cut off; write it again")
    arrays = {}
    try:
        with np.load(path, allow_pickle=False) as archive:
            for key in set(KEYS) & set(archive.files):
                arrays[key] = np.asarray(archive[key])
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
        if "allow_pickle" in str(error):
            cause = "it holds Python objects, which are not safe to load; use .astype(str)"
            raise ValueError(cause) from None
        raise ValueError(f"damaged ({error}); write it again") from None
    return arrays


def _parse(source: str, arrays: Arrays) -> FeatureSet:
    version = arrays.get("format_version", np.array(FORMAT_VERSION))
    if version.tolist() != FORMAT_VERSION:
        raise ValueError(f"written by a newer reelkeep (format {version}); upgrade reelkeep")
    if "features" not in arrays:
        raise ValueError("no array named 'features'")
    features = arrays["features"]
    if features.ndim != 3 or 0 in features.shape:
        raise ValueError(f"'features' has shape {features.shape}, not clips x frames x width")
    count, *shape = features.shape
    views = arrays.get("views", np.empty((count, 0, *shape), np.float32))
    if views.ndim != 4 or [len(views), *views.shape[2:]] != [count, *shape]:
        raise ValueError(f"'views' has shape {views.shape}, not clips x views x frames x width")

    ids = _column(arrays, "ids", count) or [f"{source}[{row}]" for row in range(count)]
    features, views = _numbers("features", features, ids), _numbers("views", views, ids)
    labels = [class_name(label) for label in _column(arrays, "labels", count)]
    if "" in labels:
        raise ValueError(f"the label of {ids[labels.index('')]} is empty")
    splits = [split.strip().lower() for split in _column(arrays, "splits", count)]
    for split in sorted(set(splits) - SPLIT_NAMES.keys()):
        raise ValueError(f"'splits' holds {split!r}, not train, val or test")
    # Models store these hashes, so the way to compute them must never change.
    hashes = _column(arrays, "hashes", count) or [
        hashlib.sha256(row.astype("<f4").tobytes()).hexdigest() for row in features
    ]
    return FeatureSet(
        source=source,
        features=features,
        views=views,
        ids=ids,
        labels=labels or [""] * count,
        splits=[SPLIT_NAMES[split] for split in splits] or [""] * count,
        hashes=hashes,
        spec=_spec(str(arrays["spec"]), features) if "spec" in arrays else None,
    )


def _column(arrays: Arrays, key: str, count: int) -> list[str]:
    if key not in arrays:
        return []
    values = arrays[key]
    if values.shape != (count,):
        raise ValueError(f"{key!r} has shape {values.shape}, but there are {count} clips")
    if values.dtype.kind == "f":
        if not np.isfinite(values).all() or (values % 1).any():
            raise ValueError(f"{key!r} must hold text or whole numbers")
        values = values.astype(np.int64)
    return [v.decode() if isinstance(v, bytes) else str(v) for v in values.tolist()]


def _numbers(key: str, values: Floats, ids: list[str]) -> Floats:
    if values.dtype.kind not in "fiu":
        raise ValueError(f"{key!r} holds {values.dtype} values, not numbers")
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    bad = [ids[i] for i, row in enumerate(values) if not (np.abs(row) <= LARGEST_VALUE).all()]
    if bad:
        raise ValueError(
            f"{key!r} holds NaN, infinite or huge values in {len(bad)} of {len(ids)} clips "
            f"({', '.join(bad[:5])}{', ...' * (len(bad) > 5)}); remove or extract them again"
        )
    return values


def _spec(text: str, features: Floats) -> FeatureSpec:
    try:
        spec = FeatureSpec.model_validate_json(text)
    except ValidationError:
        raise ValueError("its 'spec' is damaged, or was written by a newer reelkeep") from None
    if spec.shape != features.shape[1:]:
        raise ValueError(f"'features' has shape {features.shape}, but its spec says {spec.shape}")
    return spec
