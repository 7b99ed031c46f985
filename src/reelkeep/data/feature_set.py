"""Labelled clips, after they are encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from reelkeep.core.results import Problem
from reelkeep.core.spec import FeatureShape, FeatureSpec
from reelkeep.data.clips import Clip
from reelkeep.data.stored_rows import Rows, subset


@dataclass(frozen=True)
class FeatureSet:
    """A row a clip. An empty label or split means none; `problems` are the clips left out.

    `clips` are the rows' videos. A feature file has none. `seconds` are their lengths, if they
    were measured, with 0 for one that is not known.
    """

    source: str
    features: Rows  # (clips, frames, width)
    views: Rows  # (clips, augmented views, frames, width)
    ids: list[str]
    labels: list[str]
    splits: list[str]
    hashes: list[str]
    spec: FeatureSpec | None
    problems: tuple[Problem, ...] = ()
    clips: tuple[Clip, ...] = ()
    seconds: tuple[float, ...] = ()

    def __len__(self) -> int:
        return len(self.features)

    @property
    def shape(self) -> FeatureShape:
        return FeatureShape(*self.features.shape[1:])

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
        )
