"""Adding clips to a mean and its scatter, and taking them out again."""

from typing import NamedTuple

from reelkeep.core.arrays import Floats

# Scatter is stored in float32. If subtraction leaves less than this share, that is rounding error.
ROUNDING = 1e-5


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
