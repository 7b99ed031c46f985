"""The three stages that ESSENTIAL and replay share: train on the task, write memory, rehearse."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints, State
from reelkeep.memory.episodic import Exemplars
from reelkeep.memory.selection import choose_frames, share_slots
from reelkeep.methods.head_method import HeadMethod
from reelkeep.methods.settings.head import RehearsalSettings
from reelkeep.methods.task import Task

S = TypeVar("S", bound=RehearsalSettings)


class RehearsalMethod(HeadMethod[S]):
    exemplars: Exemplars

    @abstractmethod
    def train_task(self, task: Task) -> None: ...

    @abstractmethod
    def rehearsal_inputs(self) -> Callable[[Ints], list[Tensor]]:
        """From rows of the memory to each form, with positions, in which they are rehearsed."""

    def learn(self, task: Task) -> None:
        self.prepare_head(task)
        self.train_task(task)
        self.write_memory(task)
        if task.index or self.settings.rehearse_first_task:
            self.rehearse(task)

    def local_cross_entropy(self, logits: Tensor, task: Task, batch: Ints) -> Tensor:
        """Equation 3 over this task's classes alone, which leaves the others' weights in peace.

        With one class it is zero, and rehearsal does all the teaching.
        """
        local_labels = np.searchsorted(task.classes, task.labels[batch])
        return cross_entropy(logits[:, self.tensor(task.classes)], self.tensor(local_labels))

    @property
    def stored_frames(self) -> int:
        return min(self.settings.stored_frames, self.shape.frames)

    def sparse_frames(self, clips: int, random: np.random.Generator) -> Ints:
        choice = self.settings.frame_choice
        return choose_frames(clips, self.shape.frames, self.stored_frames, choice, random)

    def write_memory(self, task: Task) -> None:
        """Equation 11: random exemplars. Only new clips of its own class can displace one."""
        old_labels = self.exemplars.labels if task.index else np.empty(0, int)
        stays, chosen = np.ones(len(old_labels), bool), []
        with task.seeded("memory", self.device) as random:
            for label in task.classes:
                held, new = (
                    np.flatnonzero(old_labels == label),
                    np.flatnonzero(task.labels == label),
                )
                earlier = int(task.earlier_clips[label])
                staying, joining = share_slots(
                    self.settings.exemplars, len(held), earlier, len(new)
                )
                stays[random.permutation(held)[staying:]] = False
                chosen.append(random.permutation(new)[:joining])
            rows = np.concatenate(chosen)
            frames = self.sparse_frames(len(rows), random)
        sparse = np.take_along_axis(task.features(rows), frames[..., None], 1)
        added = Exemplars.of(
            sparse, frames, task.labels[rows], task.index, self.settings.memory_bits
        )
        self.exemplars = self.exemplars.select(stays).join(added) if task.index else added

    def rehearse(self, task: Task) -> None:
        """Equation 12, on memory alone."""
        labels, inputs_of = self.exemplars.labels, self.rehearsal_inputs()
        balanced = self.balanced_loss(labels)

        def loss(batch: Ints, _: np.random.Generator) -> Tensor:
            return torch.stack(
                [balanced(self.head.classify(x), batch) for x in inputs_of(batch)]
            ).sum()

        epochs = self.settings.rehearsal_epochs
        epochs = self.settings.epochs if epochs is None else epochs
        self.fit(task, "rehearsal", loss, clips=len(labels), epochs=epochs)

    def stored(self, rows: Ints) -> tuple[Tensor, Tensor]:
        """Exemplars' sparse features with their positions added, and their frame indices."""
        frames = self.tensor(self.exemplars.frames[rows])
        return self.head.place(self.tensor(self.exemplars.features(rows)), frames), frames

    def forget(self, label: int) -> None:
        super().forget(label)
        self.exemplars = self.exemplars.without_class(label)

    def state(self) -> State:
        return super().state() | {"episodic": self.exemplars.arrays()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.exemplars = Exemplars(**state["episodic"])
