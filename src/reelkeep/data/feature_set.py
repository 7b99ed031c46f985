"""Labelled clips after they are encoded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.results import Problem
from reelkeep.core.spans import Place
from reelkeep.core.spec import FeatureShape, FeatureSpec, shape_of
from reelkeep.data.clips import Clip
from reelkeep.data.feature_files.stored_rows import Rows, subset


@dataclass(frozen=True)
class FeatureSet:
    """Encoded clips, one row per clip. An empty label or split means none.

    `problems` are the clips left out. `clips` are the rows' videos; a feature file has none.
    `seconds` are the clips' lengths, if they were measured, with 0 for one that is not known.
    `given_groups` is empty if no clip has a group. `places` has one for each time range.
    """

    source: str
    features: Rows  # (clips, steps, width)
    views: Rows  # (clips, augmented views, steps, width)
    ids: list[str]
    labels: list[str]
    splits: list[str]
    hashes: list[str]
    encoders: tuple[FeatureSpec, ...]  # Empty if it is not known what made the features.
    problems: tuple[Problem, ...] = ()
    clips: tuple[Clip, ...] = ()
    seconds: tuple[float, ...] = ()
    given_groups: tuple[str, ...] = ()
    places: tuple[Place | None, ...] = ()

    def __len__(self) -> int:
        return len(self.features)

    @property
    def shape(self) -> FeatureShape:
        return shape_of(self.encoders) if self.encoders else FeatureShape(*self.features.shape[1:])

    @property
    def groups(self) -> list[str]:
        return list(self.given_groups) or [""] * len(self)

    def all_views(self, row: int) -> Floats:
        """Return one clip's features as (views, steps, width), with the plain view first."""
        return np.concatenate([self.features[[row]], self.views[[row]][0]])

    def select(self, rows: Sequence[int]) -> Self:
        rows = list(rows)
        if len(rows) == len(self) and rows == list(range(len(self))):
            return self
        return replace(
            self,
            features=subset(self.features, rows),
            views=subset(self.views, rows),
            ids=[self.ids[row] for row in rows],
            labels=[self.labels[row] for row in rows],
            splits=[self.splits[row] for row in rows],
            hashes=[self.hashes[row] for row in rows],
            clips=tuple(self.clips[row] for row in rows if self.clips),
            seconds=tuple(self.seconds[row] for row in rows if self.seconds),
            given_groups=tuple(self.given_groups[row] for row in rows if self.given_groups),
            places=tuple(self.places[row] for row in rows if self.places),
        )


def rows_by_class(data: FeatureSet) -> dict[str, Ints]:
    """Return each class's row indices, sorted by the clips' names."""
    rows = defaultdict(list)
    for row in sorted(range(len(data)), key=data.ids.__getitem__):
        rows[data.labels[row]].append(row)
    return {name: np.array(own) for name, own in rows.items()}
