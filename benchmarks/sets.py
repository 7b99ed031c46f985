"""The three feature sets that the accuracy benchmarks use, and their splits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from reelkeep.data.feature_files.archive import read_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import take_split

CLASSES_PER_TASK = {"ucf16": 4, "handwash12": 3, "ucf16-reversed": 8}
SEEDS = (1000, 1993, 2021)


def load_set(folder: Path, name: str) -> FeatureSet:
    data = read_feature_file(folder / f"{name.removesuffix('-reversed')}.npz")
    if not name.endswith("-reversed"):
        return data
    return replace(
        data,
        features=np.concatenate([data.features, data.features[:, ::-1]]),
        views=np.concatenate([data.views, data.views[:, :, ::-1]]),
        labels=[*data.labels, *(f"{label} reversed" for label in data.labels)],
        ids=data.ids * 2,
        splits=data.splits * 2,
        hashes=data.hashes * 2,
    )


def trials(data: FeatureSet, cross_validate: bool) -> Iterator[tuple[int, FeatureSet, FeatureSet]]:
    """A seed, clips to learn and clips to score, three times.

    Cross-validation uses training clips only, a fold a seed, and keeps a source video in one fold.
    """
    train = take_split(data, "train")
    if not cross_validate:
        yield from ((seed, train, take_split(data, "test")) for seed in SEEDS)
        return
    groups = [int(re.search(r"_[gG]_?(\d+)", name)[1]) for name in train.ids]
    folds = np.unique(groups, return_inverse=True)[1] % len(SEEDS)
    for fold, seed in enumerate(SEEDS):
        rest, held_out = (np.flatnonzero(mask).tolist() for mask in (folds != fold, folds == fold))
        yield seed, train.select(rest), train.select(held_out)


def few_clips(data: FeatureSet, count: int, seed: int) -> FeatureSet:
    """`count` random clips of each class."""
    random, labels = np.random.default_rng(seed), np.array(data.labels)
    classes = (np.flatnonzero(labels == name) for name in np.unique(labels))
    return data.select(sorted(row for rows in classes for row in random.permutation(rows)[:count]))
