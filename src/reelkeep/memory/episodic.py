"""Episodic memory: the features of a few steps of a few clips per class."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Arrays, Floats, Ints


@dataclass(frozen=True)
class Exemplars:
    """Stored features, one row per exemplar, held in the form in which they are saved.

    In 8 bits, a step's feature is `values` x scale + offset, and `ranges` holds the scale and the
    offset. In 32 bits, `values` is the feature and `ranges` is empty.
    """

    values: NDArray[Any]  # (exemplars, stored frames, width)
    ranges: Floats  # (exemplars, stored frames, 2 or 0)
    frames: Ints  # (exemplars, stored frames): each feature's step index in its clip
    labels: Ints
    tasks: Ints

    @classmethod
    def of(cls, features: Floats, frames: Ints, labels: Ints, task: int, bits: int = 32) -> Self:
        values: NDArray[Any] = features.astype(np.float32)
        ranges = values[..., :0]
        if bits == 8:
            low, high = values.min(-1, keepdims=True), values.max(-1, keepdims=True)
            scale = np.maximum((high - low) / 255, np.finfo(np.float32).tiny)
            values = np.round((values - low) / scale).astype(np.uint8)
            ranges = np.concatenate([scale, low], -1)
        tasks = np.full(len(labels), task, np.int32)
        return cls(values, ranges, frames.astype(np.uint16), labels.astype(np.int32), tasks)

    def __len__(self) -> int:
        return len(self.labels)

    def features(self, rows: Ints) -> Floats:
        values, ranges = self.values[rows], self.ranges[rows]
        return values * ranges[..., :1] + ranges[..., 1:] if self.ranges.size else values

    def select(self, rows: NDArray[Any]) -> Self:
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = [part.arrays() for part in parts]
        return cls(**{name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]})

    def without_class(self, label: int) -> Self:
        """Return the exemplars without one class. Higher labels move down by one."""
        kept = self.select(self.labels != label).arrays()
        return type(self)(**kept | {"labels": kept["labels"] - (kept["labels"] > label)})

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}
