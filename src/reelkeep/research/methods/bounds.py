"""The lower and the upper bound of the methods that train the shared head."""

from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints
from reelkeep.core.results import Memory
from reelkeep.research.memory import Exemplars
from reelkeep.research.methods.head_method import ExemplarMethod, HeadMethod, ResidentFeatures
from reelkeep.research.methods.task import Task
from reelkeep.research.settings.features import FinetuneSettings, JointSettings


class Finetune(HeadMethod[FinetuneSettings]):
    """Plain fine-tuning on each task alone, with no memory. It shows how much is forgotten."""

    settings_type = FinetuneSettings

    def learn(self, task: Task) -> None:
        features = ResidentFeatures(task, self.shape, self.device)

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            logits, _ = self.head(features.random_views(batch, random))
            return cross_entropy(logits, self.tensor(task.labels[batch]))

        self.prepare_head(task)
        self.fit(task, "training", loss, clips=len(task), epochs=self.settings.epochs)

    def memory(self) -> Memory:
        return Memory()


class Joint(ExemplarMethod[Any]):
    """Joint training: keeps every clip's features, and trains a new head on all after each task.

    It forgets nothing, so it is the upper bound for the head. Augmented views are not used.
    """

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
