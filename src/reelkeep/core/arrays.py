"""The kinds of array that cross module boundaries, and the pooling of means."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

"""A function from one clip (frames, size, size, 3) to its streams, each (steps, width)."""

"""A method's arrays, by part. Each part is one file, which snapshots share until it changes."""

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Pixels = NDArray[np.uint8]

FramesOf = Callable[[Ints], Pixels]
EncodeClip = Callable[[Pixels], list[Floats]]

Arrays = dict[str, NDArray[Any]]
State = dict[str, Arrays]

# Clips are scored in batches that are all padded to this size. Matrix products round differently at
# different sizes, and a clip's scores must not depend on the other clips in its batch.
BATCH = 32

# Scatter is stored in float32. If subtraction leaves less than this share, that is rounding error.
ROUNDING = 1e-5


def in_chunks(rows: Ints, size: int = 256) -> list[Ints]:
    """Split row indices into chunks whose features easily fit in memory."""
    return np.split(rows, range(size, len(rows), size))


class Pooled(NamedTuple):
    """The mean of two sets of clips together. Their scatter is that of both sets, plus `weight`
    times the square of `shift`, since they are now measured from one mean."""

    mean: Floats
    weight: float
    shift: Floats


def pooled(count: int, mean: Floats, other_count: int, other_mean: Floats) -> Pooled:
    """Join two sets of clips. A negative `other_count` takes that set out of the first."""
    shift, total = other_mean - mean, int(count) + int(other_count)
    if not total:
        return Pooled(0 * shift, 0, shift)
    return Pooled(mean + shift * other_count / total, int(count) * int(other_count) / total, shift)


def stored_bytes(*parts: Arrays) -> int:
    return sum(array.nbytes for part in parts for array in part.values())


def uniform_frames(frames: int, keep: int) -> Ints:
    """Return the indices of the middle frames of `keep` equal segments."""
    return (2 * np.arange(keep) + 1) * frames // (2 * keep)
