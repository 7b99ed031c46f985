"""What the methods that train the shared head have in common."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints, State, in_chunks
from reelkeep.methods.base import Method
from reelkeep.methods.settings.head import HeadSettings
from reelkeep.methods.task import Task
from reelkeep.nn.classifier import GrowingClassifier
from reelkeep.nn.head import Head
from reelkeep.nn.temporal import TemporalEncoder
from reelkeep.nn.weights import load_arrays, to_arrays
from reelkeep.training.loop import train
from reelkeep.training.randomness import own_torch_randomness

S = TypeVar("S", bound=HeadSettings)


class HeadMethod(Method[S]):
    classifier_type: ClassVar[type[GrowingClassifier]] = GrowingClassifier
    head: Head

    def prepare_head(self, task: Task, anew: bool = False) -> None:
        """Start the head on the first task, and give it a row for each new class."""
        with task.seeded("head", self.device):
            if task.index == 0:
                self.head = self._new_head()
            elif anew:
                centre, self.head = self.head.centre, self._new_head()
                self.head.centre = centre
            self.head.classifier.grow(task.class_count)
        if self.settings.centre:
            self._update_centre(task)

    def fit(
        self,
        task: Task,
        stage: str,
        loss_of: Callable[[Ints, np.random.Generator], Tensor],
        *,
        clips: int,
        epochs: int,
        also: Sequence[nn.Module] = (),
    ) -> None:
        """Run one training stage, on the head and on the modules in `also`."""
        with task.seeded(stage, self.device) as random:
            train(
                [self.head, *also],
                loss_of,
                clips=clips,
                epochs=epochs,
                settings=self.settings,
                random=random,
                progress=task.progress,
                description=f"Task {task.index + 1}, {stage}",
            )

    def balanced_loss(self, *groups: Ints) -> Callable[[Tensor, Ints], Tensor]:
        """Return a class-balanced cross-entropy, as a function of logits and row indices.

        The rows index the concatenated `groups` of labels. Within a group, every class has the same
        total weight.
        """
        labels = np.concatenate(groups)
        weights = np.concatenate([len(g) / len(set(g)) / np.bincount(g)[g] for g in groups])

        def loss(logits: Tensor, batch: Ints) -> Tensor:
            losses = cross_entropy(logits, self.tensor(labels[batch]), reduction="none")
            return (losses * self.tensor(weights[batch])).mean()

        return loss

    def tensor(self, array: NDArray[Any] | Tensor) -> Tensor:
        if isinstance(array, Tensor):
            return array
        kind = torch.float32 if array.dtype.kind == "f" else torch.int64
        return torch.tensor(array, dtype=kind, device=self.device)

    def forget(self, label: int) -> None:
        self.head.classifier.remove(label)

    def predictor(self) -> nn.Module:
        return self.head

    def state(self) -> State:
        return {"head": to_arrays(self.head)}

    def load_state(self, state: State) -> None:
        with own_torch_randomness(self.device):
            self.head = self._new_head()
            self.head.classifier.grow(len(state["head"]["classifier.bias"]))
        load_arrays(self.head, state["head"])

    def _update_centre(self, task: Task) -> None:
        """Keep the head's centre at the mean frame of all clips so far."""
        chunks = in_chunks(np.arange(len(task)))
        total = sum(task.features(rows).mean(1).sum(0, np.float64) for rows in chunks)
        share = len(task) / (len(task) + int(task.earlier_clips.sum()))
        self.head.centre = self.head.centre.lerp(self.tensor(np.divide(total, len(task))), share)

    def _new_head(self) -> Head:
        s, (frames, width) = self.settings, self.shape
        among_frames = s.temporal_attention == "self"
        encoder = TemporalEncoder(
            width, s.temporal_layers, s.heads, s.temporal_ffn, s.drop_path, among_frames
        )
        classifier = self.classifier_type(width * (2 if s.trend else 1), s.dropout)
        return Head(encoder, classifier, frames, s.trend, s.mean_frame).eval().to(self.device)
