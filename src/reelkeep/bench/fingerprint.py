"""Hashes of all that decides a run's result. Work is reused only where they agree."""

import hashlib
import json
from pathlib import Path

import numpy as np

from reelkeep.core.version import VERSION
from reelkeep.data.feature_set import FeatureSet
from reelkeep.storage.snapshot import Record

DIGITS = 24
ROWS_AT_ONCE = 256


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:DIGITS]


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


def record_fingerprint(record: Record) -> str:
    """Where the backbone's weights were found does not count."""
    spec = record.spec.identity() if record.spec else None
    return digest(record.model_dump(mode="json", exclude={"backbone", "spec"}), spec)
