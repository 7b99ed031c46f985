"""Content hashes."""

import hashlib
import json

import numpy as np

from reelkeep.core.arrays import Arrays

DIGITS = 24
# Clips are compared by this many digits of their hash, which is all that format version 1 kept.
# Among a million clips of one class, two collide with a chance of 3 in 100 million.
CLIP_DIGITS = 16


def digest(*parts: object) -> str:
    """Return a short hash of any JSON-serialisable values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:DIGITS]


def arrays_hash(arrays: Arrays) -> str:
    content = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        content.update(f"{name} {values.dtype} {values.shape}".encode())
        content.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return content.hexdigest()
