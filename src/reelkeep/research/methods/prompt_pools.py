"""L2P and CODA-Prompt for video: prompts from a pool, the mean over frames, and a classifier."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from reelkeep.core.arrays import Ints, Pixels, State
from reelkeep.core.results import Memory
from reelkeep.research.memory import VideoStore
from reelkeep.research.methods.base import Method
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.video_replay import (
    Mixture,
    fit_resumably,
    video_memory,
    write_videos,
)
from reelkeep.research.nn.head import CosineClassifier, GrowingClassifier
from reelkeep.research.nn.layers import load_arrays, one_hot, to_arrays
from reelkeep.research.settings.prompts import CodaSettings, L2pSettings, PromptPoolSettings
from reelkeep.research.training.loop import in_micro_batches
from reelkeep.research.training.randomness import own_torch_randomness


class KeyedPool(nn.Module):
    """L2P's pool (Wang et al., 2022): concatenates the `top` prompts with the nearest keys."""

    def __init__(self, size: int, length: int, top: int, width: int) -> None:
        super().__init__()
        self.top = top
        self.keys = nn.Parameter(2 * torch.rand(size, width) - 1)
        self.prompts = nn.Parameter(2 * torch.rand(size, length, width) - 1)

    def forward(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return prompts (clips, top x length, width) and their keys' mean cosine distance."""
        cosines = normalize(queries) @ normalize(self.keys).T
        chosen = one_hot(cosines.topk(self.top).indices, len(self.keys))  # (clips, top, size)
        prompts = torch.einsum("cts,slw->ctlw", chosen, self.prompts).flatten(1, 2)
        return prompts, ((1 - cosines) * chosen.sum(1)).sum(1).mean()


class Components(nn.Module):
    """One task's share of CODA-Prompt's pool. Each tensor is (layers, components, values)."""

    def __init__(self, keys: Tensor, attention: Tensor, prompts: Tensor) -> None:
        super().__init__()
        self.keys = nn.Parameter(keys)
        self.attention = nn.Parameter(attention)
        self.prompts = nn.Parameter(prompts)


class ComponentPool(nn.Module):
    """CODA-Prompt's pool (Smith et al., 2023): a weighted sum of all prompt components.

    Each weight is the cosine between a component's key and the query times its attention vector.
    """

    def __init__(self) -> None:
        super().__init__()
        self.tasks = nn.ModuleList()

    def grow(self, layers: int, components: int, length: int, width: int) -> Components:
        """Freeze the old components and add a task's new ones, orthogonal if the width allows."""
        sizes = {"keys": width, "attention": width, "prompts": length * width}
        new = {}
        for name, size in sizes.items():
            rows = torch.randn(layers, components, size)
            if self.tasks:
                rows = torch.cat([self._all(name).detach().cpu(), rows], 1)
            if rows.shape[1] <= size:
                rows = torch.linalg.qr(rows.mT).Q.mT
            new[name] = normalize(rows[:, -components:], dim=2).contiguous()
        self.tasks.requires_grad_(False).append(share := Components(**new))
        return share

    def forward(self, queries: Tensor) -> Tensor:
        """Return key and value prefixes: (clips, layers, 2, length / 2, width)."""
        attended = normalize(queries[:, None, None] * self._all("attention"), dim=3)
        weights = (attended * normalize(self._all("keys"), dim=2)).sum(3)
        prompts = torch.einsum("clm,lmv->clv", weights, self._all("prompts"))
        return prompts.reshape(*prompts.shape[:2], 2, -1, queries.shape[1])

    def overlap(self) -> Tensor:
        """Return the penalty for keys, attention vectors and prompts that are not orthonormal."""
        grams = [rows @ rows.mT for rows in map(self._all, ("keys", "attention", "prompts"))]
        identity = torch.eye(grams[0].shape[1], device=grams[0].device)
        return (torch.stack(grams) - identity).square().mean((2, 3)).sum()

    def _all(self, name: str) -> Tensor:
        return torch.cat([getattr(share, name) for share in self.tasks], 1)


S = TypeVar("S", bound=PromptPoolSettings)
Encode = Callable[[Tensor, Pixels | Tensor], tuple[Tensor, Tensor]]
IMPRINTED_CLIPS = 16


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


class PromptPoolMethod(Method[S]):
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

    def predictor(self) -> Prompted:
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


class L2p(PromptPoolMethod[L2pSettings]):
    settings_type = L2pSettings
    store: VideoStore

    def learn(self, task: Task) -> None:
        if not task.index:
            with task.seeded("pool", self.device):
                self.pool, self.store = self._new_pool(), VideoStore()
        self.train_on(task, Mixture(task, self.store, self.shape.frames), self.pool)
        write_videos(self.store, task, self.settings, self.shape.frames)

    def encode(self, queries: Tensor, frames: Pixels | Tensor) -> tuple[Tensor, Tensor]:
        prompts, distance = self.pool(queries)
        return self.backbone.encode(frames, prompts=prompts), self.settings.pull * distance

    def forget(self, label: int) -> None:
        super().forget(label)
        self.store.remove(label)

    def memory(self) -> Memory:
        prompts = sum(values.nbytes for values in self.pool.parameters())
        return video_memory(self.store, self.shape.width, prompts)

    def state(self) -> State:
        return super().state() | self.store.state()

    def load_state(self, state: State) -> None:
        super().load_state(state)
        with own_torch_randomness(self.device):
            self.pool = self._new_pool()
        load_arrays(self.pool, state["prompts"])
        self.store = VideoStore.from_state(state)

    def _new_pool(self) -> KeyedPool:
        s = self.settings
        return KeyedPool(s.pool, s.prompt_length, s.top, self.shape.width).to(self.device)


# CODA-Prompt for video: key and value prefixes, summed from components. It stores no clip.


class CodaPrompt(PromptPoolMethod[CodaSettings]):
    settings_type = CodaSettings
    pool: ComponentPool

    def learn(self, task: Task) -> None:
        s = self.settings
        if not task.index:
            self.pool = ComponentPool()
        layers = min(s.prompt_layers, self.backbone.layers)
        with task.seeded("pool", self.device):
            share = self.pool.grow(layers, s.components, s.prompt_length, self.shape.width)
        self.train_on(task, Mixture(task, VideoStore(), self.shape.frames), share.to(self.device))

    def encode(self, queries: Tensor, frames: Pixels | Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone.encode(frames, prefixes=self.pool(queries))
        if not torch.is_grad_enabled():
            return features, features.new_zeros(())
        return features, self.settings.orthogonality * self.pool.overlap()

    def memory(self) -> Memory:
        return Memory(semantic=sum(values.nbytes for values in self.pool.parameters()))

    def load_state(self, state: State) -> None:
        super().load_state(state)
        arrays, names = state["prompts"], ("keys", "attention", "prompts")
        self.pool = ComponentPool()
        for task in range(len(arrays) // len(names)):
            share = (torch.tensor(arrays[f"tasks.{task}.{name}"]) for name in names)
            self.pool.tasks.append(Components(*share))
        self.pool.to(self.device)
