"""Names for the kinds of array that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Pixels = NDArray[np.uint8]

Arrays = dict[str, NDArray[Any]]
State = dict[str, Arrays]
"""A method's state, in parts. Each part is one file, which snapshots share while it is the same."""
