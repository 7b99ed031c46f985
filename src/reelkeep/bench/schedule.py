"""Splitting classes into tasks."""

from collections.abc import Iterable

import numpy as np

from reelkeep.core.errors import SettingsError


def class_order(names: Iterable[str], seed: int) -> list[str]:
    """TCD's rule: the sorted names, permuted by NumPy's legacy generator."""
    ordered = sorted(set(names))
    return [ordered[i] for i in np.random.RandomState(seed).permutation(len(ordered))]


def split_tasks(order: list[str], increment: int, base: int | None) -> list[list[str]]:
    """`base` classes first, then `increment` at a time. The last task takes what is left."""
    first = increment if base is None else base
    for flag, value in ("--increment", increment), ("--base", first):
        if not 1 <= value <= len(order):
            raise SettingsError(f"{flag} must be from 1 to the {len(order)} classes, not {value}.")
    return [order[:first], *(order[i : i + increment] for i in range(first, len(order), increment))]
