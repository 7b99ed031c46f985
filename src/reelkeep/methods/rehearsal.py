"""The three stages that ESSENTIAL and replay share: train on the task, write memory, rehearse."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints
from reelkeep.methods.exemplar_method import ExemplarMethod
from reelkeep.methods.settings.head import RehearsalSettings
from reelkeep.methods.task import Task

S = TypeVar("S", bound=RehearsalSettings)


class RehearsalMethod(ExemplarMethod[S]):
    @abstractmethod
    def train_task(self, task: Task) -> None: ...

    @abstractmethod
    def rehearsal_logits(self) -> Callable[[Ints], list[Tensor]]:
        """Return a function from exemplar indices to logits, one tensor per rehearsed form."""

    def learn(self, task: Task) -> None:
        self.prepare_head(task)
        self.train_task(task)
        self.write_memory(task)
        if task.index or self.settings.rehearse_first_task:
            self.rehearse(task)

    def local_cross_entropy(self, logits: Tensor, task: Task, batch: Ints) -> Tensor:
        """Return the cross-entropy over only this task's classes (equation 3).

        The other classes' weights get no gradient. With one class the loss is zero, and rehearsal
        does all the teaching.
        """
        local_labels = np.searchsorted(task.classes, task.labels[batch])
        return cross_entropy(logits[:, self.tensor(task.classes)], self.tensor(local_labels))

    def rehearse(self, task: Task) -> None:
        """Train on the exemplars alone (equation 12)."""
        logits_of, balanced = self.rehearsal_logits(), self.balanced_loss(self.exemplars.labels)

        def loss(batch: Ints, _: np.random.Generator) -> Tensor:
            return torch.stack([balanced(logits, batch) for logits in logits_of(batch)]).sum()

        epochs = self.settings.rehearsal_epochs
        epochs = 2 * self.settings.epochs if epochs is None else epochs
        self.fit(task, "rehearsal", loss, clips=len(self.exemplars), epochs=epochs)
