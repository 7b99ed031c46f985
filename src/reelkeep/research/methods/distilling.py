"""The base of iCaRL, BiC and UCIR: training on new clips and exemplars, with distillation."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from reelkeep.core.arrays import Floats, Ints, in_chunks, uniform_frames
from reelkeep.research.memory import herd
from reelkeep.research.methods.head_method import ExemplarMethod, ResidentFeatures
from reelkeep.research.methods.task import Task
from reelkeep.research.nn.head import Head
from reelkeep.research.settings.features import BaselineSettings

S = TypeVar("S", bound=BaselineSettings)


@dataclass(frozen=True)
class Batch:
    """The outputs of the head in training and of the previous task's head, for the same clips."""

    labels: Tensor
    logits: Tensor
    embeddings: Tensor
    old_logits: Tensor  # (clips, old classes)
    old_embeddings: Tensor


class DistillingMethod(ExemplarMethod[S]):
    """Trains the head on a task's clips and the exemplars, against the previous task's head.

    Exemplars are chosen by herding. Row indices below `len(task)` are the task's clips, and the
    rest are exemplars.
    """

    @abstractmethod
    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        """Return the total loss from the second task on. `action` is the classification loss."""

    def learn(self, task: Task) -> None:
        old = copy.deepcopy(self.head).requires_grad_(False) if task.index else None
        self.prepare_head(task)
        self.train_task(task, old, np.arange(len(self.all_labels(task))))
        self.write_memory(task)

    def train_task(self, task: Task, old: Head | None, rows: Ints) -> None:
        all_labels = self.all_labels(task)
        # New classes still outweigh old ones. That is the bias that these methods set out to fix.
        balanced = self.balanced_loss(task.labels, *([self.exemplars.labels] if old else []))
        resident = ResidentFeatures(task, self.shape, self.device)

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            chosen = np.sort(rows[batch])
            clips, exemplars = chosen[chosen < len(task)], chosen[chosen >= len(task)] - len(task)
            features, labels = resident.random_views(clips, random), self.tensor(all_labels[chosen])
            embeddings = self.embed(self.head, features, exemplars)
            logits = self.head.classifier(embeddings)
            action = balanced(logits, chosen)
            if self.settings.temporal_consistency and len(clips):
                fewer = self._classify_fewer_frames(features)  # Exemplars have few already.
                action = (action + balanced(torch.cat([fewer, logits[len(clips) :]]), chosen)) / 2
            if old is None:
                return action
            before = self.embed(old, features, exemplars)
            return self.loss_against_old(
                Batch(labels, logits, embeddings, old.classifier(before), before), action
            )

        self.fit(task, "training", loss, clips=len(rows), epochs=self.settings.epochs)

    def all_labels(self, task: Task) -> Ints:
        return np.concatenate([task.labels, self.exemplars.labels]) if task.index else task.labels

    def embed(self, head: Head, features: Floats | Tensor, exemplars: Ints) -> Tensor:
        """Embed whole clips and the exemplars with these indices, concatenated in that order."""
        parts = [head.embed(head.place(self.tensor(features)))] if len(features) else []
        if len(exemplars):
            parts.append(head.embed(*self.stored(exemplars, head)))
        return torch.cat(parts)

    @torch.no_grad()
    def directions(self, task: Task, rows: Ints) -> Tensor:
        """Return the L2-normalised embeddings of some of the task's clips."""
        return normalize(
            torch.cat([self.head(self.tensor(task.features(r)))[1] for r in in_chunks(rows)])
        )

    def choose_exemplars(
        self, task: Task, rows: Ints, count: int, random: np.random.Generator
    ) -> Ints:
        return rows[herd(self.directions(task, rows).cpu().numpy(), count)]

    def _classify_fewer_frames(self, features: Tensor) -> Tensor:
        """Classify clips from as many steps as memory keeps, but at most half of them."""
        length = self.shape.frames
        kept = uniform_frames(length, max(min(self.stored_frames, length // 2), 1))
        frames = self.tensor(np.tile(kept, (len(features), 1)))
        return self.head.classify(self.head.place(features[:, kept.tolist()], frames), frames)
