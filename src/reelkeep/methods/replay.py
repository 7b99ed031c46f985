"""Replay of stored features as they are: ESSENTIAL without retrieval and semantic memory.

With `stored_frames` at the clip's length, the features are dense.
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from reelkeep.core.arrays import Ints
from reelkeep.core.results import Memory
from reelkeep.memory.accounting import paper_bytes, stored_bytes
from reelkeep.methods.rehearsal import RehearsalMethod
from reelkeep.methods.settings.head import RehearsalSettings
from reelkeep.methods.task import Task


class Replay(RehearsalMethod[RehearsalSettings]):
    settings_type = RehearsalSettings

    def train_task(self, task: Task) -> None:
        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            logits, _ = self.head(self.tensor(task.random_views(batch, random)))
            return self.local_cross_entropy(logits, task, batch)

        self.fit(task, "training", loss, clips=len(task), epochs=self.settings.epochs)

    def rehearsal_inputs(self) -> Callable[[Ints], list[Tensor]]:
        return lambda rows: [self.stored(rows)[0]]

    def memory(self) -> Memory:
        paper = paper_bytes(len(self.exemplars), self.stored_frames, 0, *self.shape)
        return Memory(episodic=stored_bytes(self.exemplars.arrays()), paper=paper)
