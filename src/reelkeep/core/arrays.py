"""The kinds of array that cross module boundaries."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Pixels = NDArray[np.uint8]

FramesOf = Callable[[Ints], Pixels]
EncodeClip = Callable[[Pixels], list[Floats]]
"""A function from one clip (frames, size, size, 3) to its streams, each (steps, width)."""
Arrays = dict[str, NDArray[Any]]
State = dict[str, Arrays]
"""A method's arrays, by part. Each part is one file, which snapshots share until it changes."""

# Clips are scored in batches that are all padded to this size. Matrix products round differently at
# different sizes, and a clip's scores must not depend on the other clips in its batch.
BATCH = 32


def in_chunks(rows: Ints, size: int = 256) -> list[Ints]:
    """Split row indices into chunks whose features easily fit in memory."""
    return np.split(rows, range(size, len(rows), size))
