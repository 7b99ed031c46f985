"""Small features with classes that are easy to tell apart."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Floats


def toy_features(
    counts: Mapping[str, int], seed: int = 0, frames: int = 8, width: int = 24, noise: float = 0.3
) -> tuple[Floats, NDArray[np.str_]]:
    """Return features and labels, with `counts[name]` clips per class.

    A class's centre is seeded by its name, so it is the same in every set.
    """
    features, labels = [], []
    for name, count in counts.items():
        key = zlib.crc32(name.encode())
        centre = np.random.default_rng(key).normal(size=width)
        random = np.random.default_rng([key, seed + 1])
        offsets = random.normal(size=(count, 1, width)) + random.normal(size=(count, frames, width))
        features.append(centre + noise * offsets)
        labels += [name] * count
    return np.concatenate(features).astype(np.float32), np.array(labels)


def write_features(path: Path, counts: Mapping[str, int], seed: int = 0, **options: Any) -> Path:
    features, labels = toy_features(counts, seed, **options)
    np.savez(path, features=features, labels=labels)
    return path
