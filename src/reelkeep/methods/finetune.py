"""Plain fine-tuning on each task alone, with no memory. It shows how much is forgotten."""

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints
from reelkeep.core.results import Memory
from reelkeep.methods.head_method import HeadMethod
from reelkeep.methods.resident import ResidentFeatures
from reelkeep.methods.settings.head import FinetuneSettings
from reelkeep.methods.task import Task


class Finetune(HeadMethod[FinetuneSettings]):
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
