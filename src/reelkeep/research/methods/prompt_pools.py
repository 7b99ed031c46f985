"""The base of L2P and CODA-Prompt: prompts from a pool, the mean over frames, and a classifier."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from reelkeep.core.arrays import Ints, Pixels, State
from reelkeep.research.methods.base import Method
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.video_replay import Mixture, fit_resumably
from reelkeep.research.nn.head import CosineClassifier, GrowingClassifier
from reelkeep.research.nn.layers import load_arrays, to_arrays
from reelkeep.research.settings.prompts import PromptPoolSettings
from reelkeep.research.training.loop import in_micro_batches
from reelkeep.research.training.randomness import own_torch_randomness

S = TypeVar("S", bound=PromptPoolSettings)
Encode = Callable[[Tensor, Pixels | Tensor], tuple[Tensor, Tensor]]
IMPRINTED_CLIPS = 16


class PromptPoolMethod(Method[S]):
    """Trains a classifier and a pool, which chooses each clip's prompts from its query alone."""

    pool: nn.Module
    classifier: GrowingClassifier

    @abstractmethod
    def encode(self, queries: Tensor, frames: Pixels | Tensor) -> tuple[Tensor, Tensor]:
        """Return frame features encoded with each clip's own prompts, and the pool's loss term."""

    def train_on(self, task: Task, clips: Mixture, prompts: nn.Module) -> None:
        """Train with cross-entropy over only the classes in `clips`, leaving the others alone."""
        if not task.index:
            self.classifier = self._new_classifier()
        known, classes = len(self.classifier.bias), np.unique(clips.labels)
        with task.seeded("head", self.device):
            self.classifier.grow(task.class_count)
        model, at_once = self.predictor(), self.backbone.clips_at_once

        def embed(rows: Ints, views: Ints) -> tuple[Tensor, Tensor]:
            features = torch.tensor(clips.features(rows, views), device=self.device)
            return model.embed(features, clips.frames(rows, views))

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            embeddings, penalty = embed(batch, clips.draw_views(batch, random))
            logits = self.classifier(embeddings)[:, classes.tolist()]
            targets = torch.tensor(np.searchsorted(classes, clips.labels[batch]))
            return cross_entropy(logits, targets.to(self.device)) + penalty

        if self.settings.imprint:
            self._imprint(task, known, lambda rows: embed(rows, 0 * rows)[0], at_once)
        fit_resumably(
            task,
            "prompts",
            [prompts, self.classifier],
            loss,
            clips=len(clips),
            settings=self.settings,
            device=self.device,
            clips_at_once=at_once,
        )

    @torch.no_grad()
    def _imprint(
        self, task: Task, known: int, embed: Callable[[Ints], Tensor], at_once: int
    ) -> None:
        """Initialise each new class's weights from the mean embedding of its clips.

        Without this, a task of one class teaches nothing, and logits of different tasks are not
        comparable.
        """
        new, width = range(known, task.class_count), self.shape.width
        with (
            task.seeded("imprint", self.device) as random,
            task.progress.stage(f"Task {task.index + 1}, class means", len(new)) as advance,
        ):
            for label in new:
                rows = random.permutation(np.flatnonzero(task.labels == label))[:IMPRINTED_CLIPS]
                clips = in_micro_batches(
                    lambda micro_batch, rows=rows: embed(rows[micro_batch]),  # type: ignore[misc]
                    (len(rows), width),
                    at_once,
                    self.device,
                )
                # Scale to values of about 1, so that the optimiser's steps are small in comparison.
                self.classifier.weight[label] = normalize(clips).mean(0) * width**0.5
                advance()

    def forget(self, label: int) -> None:
        self.classifier.remove(label)

    def predictor(self) -> "Prompted":
        return Prompted(self.encode, self.pool, self.classifier)

    def state(self) -> State:
        return {"head": to_arrays(self.classifier), "prompts": to_arrays(self.pool)}

    def load_state(self, state: State) -> None:
        with own_torch_randomness(self.device):
            self.classifier = self._new_classifier()
            self.classifier.grow(len(state["head"]["bias"]))
        load_arrays(self.classifier, state["head"])

    def _new_classifier(self) -> GrowingClassifier:
        kind = CosineClassifier if self.settings.imprint else GrowingClassifier
        return kind(self.shape.width, 0.0).to(self.device)


class Prompted(nn.Module):
    """A clip's query is the mean of its frames' features without prompts."""

    def __init__(self, encode: Encode, pool: nn.Module, classifier: GrowingClassifier) -> None:
        super().__init__()
        self.encode = encode
        self.pool = pool
        self.classifier = classifier

    def embed(self, features: Tensor, frames: Pixels | Tensor) -> tuple[Tensor, Tensor]:
        prompted, penalty = self.encode(features.mean(1), frames)
        return prompted.mean(1), penalty

    def forward(self, features: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        clips, _ = self.embed(features, frames)
        return self.classifier(clips), clips
