"""One task, as a method sees it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np
import torch

from reelkeep.core.arrays import Floats, Ints, Pixels
from reelkeep.core.progress import Progress
from reelkeep.data.feature_set import FeatureSet
from reelkeep.features.views import ClipFrames
from reelkeep.training.randomness import seeded
from reelkeep.training.resume import Checkpoints


@dataclass(frozen=True)
class Task:
    """Labels count classes in the order in which the model met them. A task may hold known ones.

    `earlier_clips` has an entry for every class, this task's included: how many clips of it the
    model learned before. So has `names`.
    """

    index: int
    labels: Ints
    earlier_clips: Ints
    seed: int
    progress: Progress
    _data: FeatureSet
    names: tuple[str, ...] = ()
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    _frames: ClipFrames | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def class_count(self) -> int:
        """All classes that the model will know after this task."""
        return len(self.earlier_clips)

    @property
    def classes(self) -> Ints:
        """The classes that have clips in this task."""
        return np.unique(self.labels)

    @property
    def views(self) -> int:
        """The number of augmented views that each clip has beside its plain one."""
        return int(self._data.views.shape[1])

    def features(self, rows: Ints, view: int = 0) -> Floats:
        """float32 (rows, frames, width). View 0 is the plain one."""
        return self._data.views[rows][:, view - 1] if view else self._data.features[rows]

    def random_views(self, rows: Ints, random: np.random.Generator) -> Floats:
        """Like `features`, with a view drawn for each clip."""
        return self.features_in(rows, random.integers(1 + self.views, size=len(rows)))

    def features_in(self, rows: Ints, views: Ints) -> Floats:
        """Like `features`, with each clip in its own view."""
        features, augmented = self.features(rows), np.flatnonzero(views)
        if len(augmented):
            stored = self._data.views[rows[augmented]]
            features[augmented] = stored[np.arange(len(augmented)), views[augmented] - 1]
        return features

    def frames(self, rows: Ints, views: Ints | int = 0) -> Pixels:
        """uint8 (rows, frames, size, size, 3), as the encoder sees them. Decoded when asked."""
        if self._frames is None:
            raise TypeError("A method gets frames only if its settings' `needs` ask for them.")
        return self._frames(rows, views)

    def seeded(
        self, stage: str, device: torch.device
    ) -> AbstractContextManager[np.random.Generator]:
        """The only source of randomness for a method: seeds torch, and gives a NumPy generator."""
        return seeded(self.seed, self.index, stage, device)
