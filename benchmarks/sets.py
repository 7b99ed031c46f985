"""What the accuracy benchmarks share: feature sets, their folds, and learning them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from reelkeep.data.feature_files import read_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import take_split
from reelkeep.encoders.resolve import Asked
from reelkeep.model.configure import new_record
from reelkeep.model.model import Model
from reelkeep.model.registry import DEFAULT_METHOD
from reelkeep.research.bench.request import resolved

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
    folds = np.unique(source_numbers(train), return_inverse=True)[1] % len(SEEDS)
    for fold, seed in enumerate(SEEDS):
        yield seed, *apart(train, folds == fold)


def few_clips(data: FeatureSet, count: int, seed: int) -> FeatureSet:
    """`count` random clips of each class."""
    random, labels = np.random.default_rng(seed), np.array(data.labels)
    classes = (np.flatnonzero(labels == name) for name in np.unique(labels))
    return data.select(sorted(row for rows in classes for row in random.permutation(rows)[:count]))


def source_numbers(data: FeatureSet) -> np.ndarray:
    """Number each clip's source: the gNN of its name, or else its recording's place by name."""
    found = [re.search(r"_[gG]_?(\d+)", Path(name).name) for name in data.ids]
    if all(found):
        return np.array([int(match[1]) for match in found])
    if not all("#t=" in name for name in data.ids):
        raise SystemExit(f"{data.source}: the name of {data.ids[found.index(None)]} has no _gNN.")
    return np.unique([name.rpartition("#t=")[0] for name in data.ids], return_inverse=True)[1]


def apart(data: FeatureSet, held_out: np.ndarray) -> tuple[FeatureSet, FeatureSet]:
    """Return the clips outside the mask, and those inside it."""
    rest, own = (data.select(np.flatnonzero(mask).tolist()) for mask in (~held_out, held_out))
    return rest, own


def learned(*tasks: FeatureSet) -> Model:
    """Learn the tasks in turn with the default method."""
    model = Model.of(
        resolved(new_record(DEFAULT_METHOD, "default", {}, 0), Asked(), tasks[0]), device="cpu"
    )
    for task in tasks:
        model = model.with_task(task)
    return model
