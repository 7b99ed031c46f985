"""The baselines that distil: iCaRL (Rebuffi et al.), BiC (Wu et al.) and UCIR (Hou et al.)."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    cosine_similarity,
    cross_entropy,
    normalize,
    one_hot,
)

from reelkeep.core.arrays import Floats, Ints, in_chunks, uniform_frames
from reelkeep.research.memory import herd
from reelkeep.research.methods.head_method import ExemplarMethod, ResidentFeatures
from reelkeep.research.methods.task import Task
from reelkeep.research.nn.head import INITIAL_SCALE, CosineClassifier, GrowingClassifier, Head
from reelkeep.research.settings.features import BaselineSettings, BicSettings, UcirSettings

# iCaRL's and BiC's losses, which their feature forms and their TSN forms share.
# `action` is the classification loss, and `before` the old model's logits (clips, old classes).


def icarl(action: Tensor, logits: Tensor, before: Tensor) -> Tensor:
    on_old = logits[:, : before.shape[1]]
    distilled = binary_cross_entropy_with_logits(on_old, before.sigmoid(), reduction="sum")
    return action + distilled / len(on_old)


def bic(action: Tensor, logits: Tensor, before: Tensor, temperature: float) -> Tensor:
    old = before.shape[1]
    distilled = cross_entropy(logits[:, :old] / temperature, (before / temperature).softmax(1))
    share = old / logits.shape[1]
    return share * distilled + (1 - share) * action if share < 1 else (distilled + action) / 2


# The weight of an L2 penalty on the correction. A few held-out clips are often separable, and would
# drive it to infinity.
PULL_TO_NO_CORRECTION = 1e-3


def hold_out(task: Task, labels: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the rows to train on, and `count` rows per class for the correction.

    A class with no more than that uses them for both.
    """
    with task.seeded("held out", torch.device("cpu")) as random:
        by_class = [random.permutation(np.flatnonzero(labels == c)) for c in np.unique(labels)]
    trained = np.concatenate([rows[count:] if len(rows) > count else rows for rows in by_class])
    return trained, np.sort(np.concatenate([rows[:count] for rows in by_class]))


def correct(classifier: GrowingClassifier, logits: Tensor, labels: Ints, known: int) -> None:
    """Fit a scale and a shift for the new classes' logits, and fold them into their rows."""
    logits, targets = logits.cpu().double(), torch.tensor(labels, dtype=torch.int64)
    correction = torch.zeros(2, dtype=torch.float64, requires_grad=True)  # log scale, shift
    optimiser = torch.optim.LBFGS([correction], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        new = correction[0].exp() * logits[:, known:] + correction[1]
        fit = cross_entropy(torch.cat([logits[:, :known], new], 1), targets)
        total = fit + PULL_TO_NO_CORRECTION * correction.square().sum()
        total.backward()
        return total.detach()

    optimiser.step(loss)
    with torch.no_grad():
        scale, shift = float(correction[0].exp()), float(correction[1])
        classifier.weight[known:] *= scale
        classifier.bias[known:] = scale * classifier.bias[known:] + shift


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
    """Row indices below `len(task)` are the task's clips, and the rest are exemplars."""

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


class NearestExemplarMean(nn.Module):
    means: Tensor

    def __init__(self, head: Head, means: Tensor) -> None:
        super().__init__()
        self.head = head
        self.register_buffer("means", normalize(means))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        embedding = normalize(self.head.embed(self.head.place(features)))
        # Among unit vectors the nearest has the largest cosine. The scale only spreads the scores.
        return INITIAL_SCALE * embedding @ self.means.T, embedding


class Icarl(DistillingMethod[BaselineSettings]):
    settings_type = BaselineSettings

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        return icarl(action, batch.logits, batch.old_logits)

    @torch.no_grad()
    def predictor(self) -> nn.Module:
        labels = self.exemplars.labels
        classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
        means = [normalize(self.head.embed(*self.stored(rows))).mean(0) for rows in classes]
        return NearestExemplarMean(self.head, torch.stack(means))


class Bic(DistillingMethod[BicSettings]):
    settings_type = BicSettings

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        return bic(action, batch.logits, batch.old_logits, self.settings.temperature)

    def train_task(self, task: Task, old: Head | None, rows: Ints) -> None:
        known = int(np.count_nonzero(task.earlier_clips))
        if old is None or known == task.class_count:
            super().train_task(task, old, rows)
            return
        labels, slots = self.all_labels(task), self.settings.budget(self.shape.frames).exemplars
        count = max(round(self.settings.held_out * slots), 1)
        trained, held_out = hold_out(task, labels, count)
        super().train_task(task, old, trained)
        with torch.no_grad():
            embeddings = [
                self.embed(
                    self.head, task.features(r[r < len(task)]), r[r >= len(task)] - len(task)
                )
                for r in in_chunks(held_out)
            ]
            logits = self.head.classifier(torch.cat(embeddings))
        correct(self.head.classifier, logits, labels[held_out], known)


class Ucir(DistillingMethod[UcirSettings]):
    settings_type = UcirSettings
    classifier_type = CosineClassifier

    def train_task(self, task: Task, old: Head | None, rows: Ints) -> None:
        with torch.no_grad():  # Initialise each new class's weights to its mean embedding.
            for label in np.flatnonzero(task.earlier_clips == 0):
                own = self.directions(task, np.flatnonzero(task.labels == label))
                self.head.classifier.weight[label] = normalize(own.mean(0), dim=0)
        super().train_task(task, old, rows)

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        old, classifier = batch.old_logits.shape[1], self.head.classifier
        new = batch.logits.shape[1] - old
        drift = 1 - cosine_similarity(batch.embeddings, batch.old_embeddings).mean()
        weight: float = self.settings.distillation * (old / max(new, 1)) ** 0.5

        # A clip of an old class must beat the new classes that come nearest by a margin.
        assert isinstance(classifier, CosineClassifier)
        cosines, is_old = classifier.cosines(batch.embeddings), batch.labels < old
        own = (cosines * one_hot(batch.labels, old + new)).sum(1, keepdim=True)
        rivals = cosines[:, old:].topk(min(self.settings.hard_negatives, new)).values
        shortfall = (self.settings.margin - own + rivals).relu().sum(1)
        return action + weight * drift + (shortfall * is_old).sum() / is_old.sum().clamp(min=1)
