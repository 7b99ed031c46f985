"""Joint training: keep every clip's features, and train a new head on all of them after each task.

It forgets nothing, so it is the upper bound for the head. Augmented views are not used.
"""

from typing import Any

import numpy as np
from torch import Tensor

from reelkeep.core.arrays import Ints
from reelkeep.memory.episodic import Exemplars
from reelkeep.methods.exemplar_method import ExemplarMethod
from reelkeep.methods.settings.head import JointSettings
from reelkeep.methods.task import Task


class Joint(ExemplarMethod[Any]):
    settings_type = JointSettings
    settings: JointSettings

    def write_memory(self, task: Task) -> None:
        """Keep every step of every clip."""
        frames = np.tile(np.arange(self.shape.frames), (len(task), 1))
        new = Exemplars.of(task.features(np.arange(len(task))), frames, task.labels, task.index)
        self.exemplars = Exemplars.joined([self.exemplars, new]) if task.index else new

    def learn(self, task: Task) -> None:
        self.write_memory(task)
        balanced = self.balanced_loss(self.exemplars.labels)

        def loss(batch: Ints, _: np.random.Generator) -> Tensor:
            return balanced(self.head(self.tensor(self.exemplars.features(batch)))[0], batch)

        self.prepare_head(task, anew=True)
        self.fit(task, "training", loss, clips=len(self.exemplars), epochs=self.settings.epochs)
