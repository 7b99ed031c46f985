"""Split clips into folds for cross-validation."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from reelkeep.core.arrays import Ints
from reelkeep.core.text import listed

log = logging.getLogger(__name__)

FOLDS = 5
NEVER = -1


def assign_folds(
    labels: Sequence[str], groups: Sequence[str], ids: Sequence[str], learned: Mapping[str, int]
) -> Ints:
    """Return each clip's fold, such that no fold holds all that its class has `learned`.

    A group stays in one fold. Without groups, neighbours by name do, since clips cut from one
    recording tend to be neighbours. A class's only clip gets the fold `NEVER`.
    """
    folds, rows = np.full(len(labels), NEVER), defaultdict(list)
    for row in sorted(range(len(ids)), key=ids.__getitem__):
        rows[labels[row]].append(row)
    fold_of, split = _folds_of_groups(labels, groups), []
    for name, own in sorted(rows.items()):
        if learned[name] == 1:
            continue
        _by_name(folds, [row for row in own if not groups[row]])
        for row in own:
            folds[row] = fold_of.get(groups[row], folds[row])
        if np.bincount(folds[own]).max() == learned[name]:
            _by_name(folds, own)
            split.append(repr(name))
    if split:
        log.warning(
            "Cross-validation could not hold out whole groups of %s, which flatters it. Teach "
            "clips of more groups.",
            listed(split),
        )
    return folds


def _by_name(folds: Ints, rows: list[int]) -> None:
    for fold, own in enumerate(np.array_split(np.array(rows, int), FOLDS)):
        folds[own] = fold


def _folds_of_groups(labels: Sequence[str], groups: Sequence[str]) -> dict[str, int]:
    """Put each group, largest first, in the fold that has the least of its classes so far."""
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        if group:
            classes[group][label] += 1
    folds, sizes, fold_of = [Counter[str]() for _ in range(FOLDS)], [0] * FOLDS, {}
    for group, own in sorted(classes.items(), key=lambda item: (-item[1].total(), item[0])):
        overlaps = [sum(fold[label] * count for label, count in own.items()) for fold in folds]
        fold_of[group] = best = min(zip(overlaps, sizes, range(FOLDS), strict=True))[2]
        folds[best].update(own)
        sizes[best] += own.total()
    return fold_of
