"""The kinds of array that cross module boundaries."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Pixels = NDArray[np.uint8]

EncodeClip = Callable[[Pixels], list[Floats]]
"""From one clip (frames, size, size, 3) to its streams (steps, width)."""
Arrays = dict[str, NDArray[Any]]
State = dict[str, Arrays]
"""A method's state, in parts. Each part is one file, which snapshots share while it is the same."""


def in_chunks(rows: Ints, size: int = 256) -> list[Ints]:
    """Rows in groups whose features fit in memory easily."""
    return np.split(rows, range(size, len(rows), size))
