"""Replay of stored features as they are: ESSENTIAL without retrieval and semantic memory.

With `stored_frames` at the clip's length, the features are dense.
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from reelkeep.core.arrays import Ints
from reelkeep.methods.rehearsal import RehearsalMethod
from reelkeep.methods.resident import ResidentFeatures
from reelkeep.methods.settings.head import RehearsalSettings
from reelkeep.methods.task import Task


class Replay(RehearsalMethod[RehearsalSettings]):
    settings_type = RehearsalSettings

    def train_task(self, task: Task) -> None:
        features = ResidentFeatures(task, self.shape, self.device)

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            logits, _ = self.head(features.random_views(batch, random))
            return self.local_cross_entropy(logits, task, batch)

        self.fit(task, "training", loss, clips=len(task), epochs=self.settings.epochs)

    def rehearsal_logits(self) -> Callable[[Ints], list[Tensor]]:
        return lambda rows: [self.head.classify(*self.stored(rows))]
