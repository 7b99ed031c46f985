"""What the methods with an episodic memory have in common."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from reelkeep.core.arrays import Floats, Ints, State
from reelkeep.core.results import Memory
from reelkeep.memory.accounting import paper_bytes, stored_bytes
from reelkeep.memory.episodic import Exemplars
from reelkeep.memory.selection import best_frames, share_slots, uniform_frames
from reelkeep.methods.head_method import HeadMethod
from reelkeep.methods.settings.head import ExemplarSettings
from reelkeep.methods.task import Task
from reelkeep.nn.head import Head

S = TypeVar("S", bound=ExemplarSettings)


class ExemplarMethod(HeadMethod[S]):
    """A trained head, with stored features of some clips of each class."""

    exemplars: Exemplars

    def forget(self, label: int) -> None:
        super().forget(label)
        self.exemplars = self.exemplars.without_class(label)

    def memory(self) -> Memory:
        paper = paper_bytes(self.exemplars.frames.size, self.shape.width)
        return Memory(episodic=stored_bytes(self.exemplars.arrays()), paper=paper)

    def state(self) -> State:
        return super().state() | {"episodic": self.exemplars.arrays()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.exemplars = Exemplars(**state["episodic"])

    @property
    def stored_frames(self) -> int:
        return self.settings.budget(self.shape.frames).stored_frames

    def sparse_frames(self, features: Floats | Tensor, random: np.random.Generator) -> Ints:
        """Choose the steps to store of each clip, as indices (clips, stored frames)."""
        clips, frames, _ = features.shape
        if self.settings.frame_choice == "uniform":
            return np.tile(uniform_frames(frames, self.stored_frames), (clips, 1))
        if self.settings.frame_choice == "random":
            return best_frames(random.random((clips, frames)), self.stored_frames)
        with torch.no_grad():
            placed = self.head.place(self.tensor(features))
            attention = self.head.encoder.frame_attention(placed - self.head.centre)
        return best_frames(attention.cpu().numpy(), self.stored_frames)

    def choose_exemplars(
        self, task: Task, rows: Ints, count: int, random: np.random.Generator
    ) -> Ints:
        """Choose `count` exemplars from `rows`, which are the task's clips of one class."""
        return random.permutation(rows)[:count]

    def remembered(self, task: Task, rows: Ints, frames: Ints) -> tuple[Floats, Ints]:
        """Return the features to store of the clips whose `frames` were chosen, and their steps."""
        return np.take_along_axis(task.features(rows), frames[..., None], 1), frames

    def write_memory(self, task: Task) -> None:
        """Store the task's exemplars (equation 11). They displace only their own class's."""
        slots, bits = self.settings.budget(self.shape.frames).exemplars, self.settings.memory_bits
        old_labels = self.exemplars.labels if task.index else np.empty(0, int)
        stays, added = np.ones(len(old_labels), bool), []
        with task.seeded("memory", self.device) as random:
            for label in task.classes:
                held, new = (
                    np.flatnonzero(old_labels == label),
                    np.flatnonzero(task.labels == label),
                )
                staying, joining = share_slots(
                    slots, len(held), int(task.earlier_clips[label]), len(new)
                )
                stays[random.permutation(held)[staying:]] = False
                rows = self.choose_exemplars(task, new, joining, random)
                chosen = self.sparse_frames(task.features(rows), random)
                sparse, frames = self.remembered(task, rows, chosen)
                added.append(Exemplars.of(sparse, frames, task.labels[rows], task.index, bits))
        kept = [self.exemplars.select(stays)] if task.index else []
        self.exemplars = Exemplars.joined([*kept, *added])

    def stored(self, rows: Ints, head: Head | None = None) -> tuple[Tensor, Tensor]:
        """Return exemplars' sparse features with positions added, and their step indices."""
        frames = self.tensor(self.exemplars.frames[rows])
        return (head or self.head).place(self.tensor(self.exemplars.features(rows)), frames), frames
