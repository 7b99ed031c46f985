"""Holding a task's clips out in turn."""

from collections import defaultdict

import numpy as np

from reelkeep.core.arrays import Ints
from reelkeep.data.feature_set import FeatureSet

FOLDS = 5
MOST_CLIPS_A_CLASS = 100


def rows_by_class(data: FeatureSet) -> dict[str, Ints]:
    """Each class's rows, in the order of the clips' names."""
    rows = defaultdict(list)
    for row in sorted(range(len(data)), key=data.ids.__getitem__):
        rows[data.labels[row]].append(row)
    return {name: np.array(own) for name, own in rows.items()}


def in_folds(rows: Ints) -> list[Ints]:
    """Up to a hundred of a class's rows, in five folds of which some may be empty.

    Clips cut from one recording tend to have neighbouring names, so neighbours stay together.
    """
    kept = np.linspace(0, len(rows) - 1, min(len(rows), MOST_CLIPS_A_CLASS)).round().astype(int)
    return np.array_split(rows[kept], FOLDS)
