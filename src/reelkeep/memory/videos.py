"""Replay memory of whole clips: their features, their pictures, or both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Arrays, Ints, State
from reelkeep.memory.selection import uniform_frames

PART = "videos."


@dataclass
class VideoStore:
    """Stored clips, with one entry per class, and one file per class once saved.

    An entry holds `features` (clips, stored frames, width), `frames` (clips, stored frames, size,
    size, 3), or both.
    """

    classes: dict[int, Arrays] = field(default_factory=dict)

    @classmethod
    def from_state(cls, state: State) -> Self:
        ours = {name: arrays for name, arrays in state.items() if name.startswith(PART)}
        return cls({int(name.removeprefix(PART)): arrays for name, arrays in ours.items()})

    def state(self) -> State:
        return {f"{PART}{label}": arrays for label, arrays in self.classes.items()}

    @property
    def counts(self) -> dict[int, int]:
        return {label: self._extent(label)[0] for label in sorted(self.classes)}

    @property
    def labels(self) -> Ints:
        """Each stored clip's label. Rows are numbered class by class, in label order."""
        return np.array([label for label, n in self.counts.items() for _ in range(n)], int)

    @property
    def frame_count(self) -> int:
        return sum(math.prod(self._extent(label)) for label in self.classes)

    def read(self, kind: str, rows: Sequence[int] | Ints, length: int) -> list[NDArray[Any]]:
        """Return the rows' `features` or `frames`, upsampled to `length` by nearest neighbour."""
        labels = self.labels
        within = np.arange(len(labels)) - np.searchsorted(labels, labels)
        clips = [self.classes[labels[row]][kind][within[row]] for row in rows]
        return [clip[uniform_frames(len(clip), length)] for clip in clips]

    def put(self, label: int, staying: Ints, added: Arrays) -> None:
        """Keep the `staying` clips of a class, and add others."""
        kept = {kind: values[staying] for kind, values in self.classes.get(label, {}).items()}
        if kept and added:
            kept = {kind: np.concatenate([values, added[kind]]) for kind, values in kept.items()}
        self.classes[label] = kept or added

    def remove(self, label: int) -> None:
        """Remove a class. Higher labels move down by one."""
        self.classes = {k - (k > label): own for k, own in self.classes.items() if k != label}

    def _extent(self, label: int) -> tuple[int, ...]:
        """Return a class's number of clips, and of stored frames in each."""
        return next(iter(self.classes[label].values())).shape[:2]
