"""Replay of stored features, in stages that ESSENTIAL shares. Equation numbers are its paper's."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints
from reelkeep.research.methods.head_method import ExemplarMethod, ResidentFeatures
from reelkeep.research.methods.task import Task
from reelkeep.research.settings.features import RehearsalSettings

S = TypeVar("S", bound=RehearsalSettings)


class RehearsalMethod(ExemplarMethod[S]):
    """The three stages that replay and ESSENTIAL share: train on the task, store, rehearse."""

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

        epochs = self.settings.epochs_of_rehearsal
        self.fit(task, "rehearsal", loss, clips=len(self.exemplars), epochs=epochs)


class Replay(RehearsalMethod[RehearsalSettings]):
    """Replay of stored features as they are: ESSENTIAL without retrieval and semantic memory.

    With `stored_frames` at the clip's length, the features are dense.
    """

    settings_type = RehearsalSettings

    def train_task(self, task: Task) -> None:
        features = ResidentFeatures(task, self.shape, self.device)

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            logits, _ = self.head(features.random_views(batch, random))
            return self.local_cross_entropy(logits, task, batch)

        self.fit(task, "training", loss, clips=len(task), epochs=self.settings.epochs)

    def rehearsal_logits(self) -> Callable[[Ints], list[Tensor]]:
        return lambda rows: [self.head.classify(*self.stored(rows))]
