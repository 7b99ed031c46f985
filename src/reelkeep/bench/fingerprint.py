"""Hashes of all that decides a run's result. Work is reused only where they agree."""

import hashlib
from pathlib import Path

import numpy as np

from reelkeep.core.digests import digest
from reelkeep.core.version import VERSION
from reelkeep.data.feature_set import FeatureSet

ROWS_AT_ONCE = 256


def data_fingerprint(data: FeatureSet, from_video: bool) -> str:
    """Video is known by its hashes. In a feature file those may outlive a change of the values."""
    values = hashlib.sha256()
    for start in range(0, 0 if from_video else len(data), ROWS_AT_ONCE):
        rows = np.arange(start, min(start + ROWS_AT_ONCE, len(data)))
        values.update(np.ascontiguousarray(data.features[rows]).tobytes())
        values.update(np.ascontiguousarray(data.views[rows]).tobytes())
    return digest(data.labels, data.splits, data.hashes, values.hexdigest())


def code_fingerprint(method: str) -> str:
    """reelkeep's version, and for my_file.py:MyMethod the file's content."""
    file = Path(method.rpartition(":")[0])
    return digest(VERSION, hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "")
