"""Splitting classes into tasks."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from reelkeep.core.errors import SettingsError


def shuffled(names: Sequence[str], seed: int) -> list[str]:
    """Shuffle the names as TCD does, with NumPy's legacy generator."""
    return [names[i] for i in np.random.RandomState(seed).permutation(len(names))]


def class_order(names: Iterable[str], seed: int) -> list[str]:
    """Sort and then shuffle the classes of a data set that has no official class order."""
    return shuffled(sorted(set(names)), seed)


def split_tasks(order: list[str], increment: int, base: int | None) -> list[list[str]]:
    """Split into `base` classes and then `increment` per task. The last task takes what is left."""
    first = increment if base is None else base
    for flag, value in ("--increment", increment), ("--base", first):
        if not 1 <= value <= len(order):
            raise SettingsError(f"{flag} must be from 1 to the {len(order)} classes, not {value}.")
    return [order[:first], *(order[i : i + increment] for i in range(first, len(order), increment))]


def even_sizes(classes: int, tasks: int) -> list[int]:
    """Return task sizes as vCLIMB does: all equal, with the remainder added to the first."""
    return [classes // tasks + classes % tasks, *[classes // tasks] * (tasks - 1)]


def in_sizes(order: Sequence[str], sizes: Sequence[int]) -> list[list[str]]:
    return [list(order[start:end]) for start, end in pairwise(accumulate(sizes, initial=0))]
