"""Hashes of all that decides a run's result. Work is reused only where they agree."""

import hashlib
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import in_chunks
from reelkeep.core.digests import digest
from reelkeep.core.version import VERSION
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet


def data_fingerprint(data: DataSet) -> str:
    """Video is known by its hashes. In a feature file those may outlive a change of the values."""
    values = hashlib.sha256()
    if isinstance(data, FeatureSet):
        for rows in in_chunks(np.arange(len(data))):
            values.update(np.ascontiguousarray(data.features[rows]).tobytes())
            values.update(np.ascontiguousarray(data.views[rows]).tobytes())
    return digest(data.labels, data.splits, data.hashes, values.hexdigest())


def code_fingerprint(method: str) -> str:
    """reelkeep's version, and for my_file.py:MyMethod the file's content."""
    file = Path(method.rpartition(":")[0])
    return digest(VERSION, hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "")
