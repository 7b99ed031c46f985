"""ST-Prompt, with its prompts and the centroids that choose among them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, pad

from reelkeep.core.arrays import Arrays, Ints, State, stored_bytes
from reelkeep.core.results import Memory
from reelkeep.data.feature_set import Rows
from reelkeep.encoders.backbone import Backbone
from reelkeep.research.methods.base import Method
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.video_replay import fit_resumably
from reelkeep.research.nn.layers import load_arrays, to_arrays
from reelkeep.research.settings.prompts import GRAINS, StPromptSettings
from reelkeep.research.training.randomness import own_torch_randomness

K_MEANS_ROUNDS = 10
INITIAL_SPREAD = 0.02


class StPrompt(Method[StPromptSettings]):
    """Our reading of ST-Prompt (Pei et al., 2023), of which only a description is known.

    Centroids of a class's frames, of their changes and of their mean tell a clip's task. That
    task's prompts encode the clip, which is then compared with the class names.
    """

    settings_type = StPromptSettings
    prompts: "StPrompts"
    text: Arrays  # The text encoder's `projection` and `scale`.
    classes: Arrays  # One row per class: `names`, `centroids`, and in `owners` its prompts' number.

    def learn(self, task: Task) -> None:
        """A class that returns keeps its prompts, and only its centroids change."""
        text, known = self.backbone.text, int(np.count_nonzero(task.earlier_clips))
        with task.seeded("prompts", self.device):
            if not task.index:
                self.prompts, self.classes = self._new_prompts(self.backbone.layers), {}
                self.text = {"projection": text.projection, "scale": np.array([text.scale], "f4")}
            own = self.prompts.add_task() if task.class_count > known else None
        if own:
            count, shape = task.class_count - known, (self.settings.centroids, self.shape.width)
            added = {
                "names": text.embed(task.names[known:], self.settings.template),
                "owners": np.full(count, len(self.prompts.tasks) - 1, np.int32),
                "centroids": np.zeros((count, GRAINS, *shape), np.float32),
            }
            self.classes = {
                key: np.concatenate([self.classes.get(key, rows[:0]), rows])
                for key, rows in added.items()
            }
            self._train(task, np.flatnonzero(task.labels >= known), own)
        self._update_centroids(task, known)

    def _train(self, task: Task, rows: Ints, own: nn.Module) -> None:
        """The shared pool is trained on the first task only."""
        model, number = self.predictor(), len(self.prompts.tasks) - 1
        self.prompts.shared.requires_grad_(not task.index)

        def loss(batch: Ints, random: np.random.Generator) -> Tensor:
            chosen, views = rows[batch], random.integers(1 + task.views, size=len(batch))
            given = task.features_in(chosen, views), task.frames(chosen, views), task.labels[chosen]
            features, frames, labels = (torch.tensor(each, device=self.device) for each in given)
            logits, _ = model.by_text(features, frames, [number] * len(batch))
            return cross_entropy(logits, labels.long())

        fit_resumably(
            task,
            "prompts",
            [own] if task.index else [own, self.prompts.shared],
            loss,
            clips=len(rows),
            settings=self.settings,
            device=self.device,
            clips_at_once=self.backbone.clips_at_once,
        )

    def _update_centroids(self, task: Task, known: int) -> None:
        centroids = torch.tensor(self.classes["centroids"])
        with task.seeded("centroids", self.device) as random:
            for label in task.classes:
                features = torch.tensor(task.features(np.flatnonzero(task.labels == label)))
                for own, vectors in zip(centroids[label], grains(features), strict=True):
                    pool = torch.cat([own[: len(own) * (label < known)], vectors.flatten(0, 1)])
                    own.copy_(k_means(pool, len(own), random))
        self.classes = self.classes | {"centroids": centroids.numpy()}

    def selects_own_task(self, features: Rows, labels: Ints) -> NDArray[np.bool_]:
        clips = torch.tensor(features[: len(features)], device=self.device)
        tasks = self.predictor().select(clips)[0].cpu().numpy()
        return np.asarray(tasks == self.classes["owners"][labels])

    def prompt_values(self) -> int:
        return sum(values.numel() for values in self.prompts.parameters())

    def forget(self, label: int) -> None:
        self.classes = {key: np.delete(rows, label, 0) for key, rows in self.classes.items()}

    def predictor(self) -> "PromptedClassifier":
        weight = self.settings.centroid_weight
        return PromptedClassifier(self.backbone, self.prompts, self.text | self.classes, weight)

    def memory(self) -> Memory:
        centroids = self.classes["centroids"].nbytes
        semantic = 4 * self.prompt_values() + stored_bytes(self.classes) - centroids
        return Memory(semantic=semantic, statistics=centroids, paper=centroids)

    def state(self) -> State:
        return {"head": self.text, "prompts": to_arrays(self.prompts), "classes": self.classes}

    def load_state(self, state: State) -> None:
        self.text, self.classes, prompts = state["head"], state["classes"], state["prompts"]
        with own_torch_randomness(self.device):
            self.prompts = self._new_prompts(prompts["shared.prompts"].shape[1])
            for _ in range(sum(name.startswith("tasks.") for name in prompts)):
                self.prompts.add_task()
        load_arrays(self.prompts, prompts)

    def _new_prompts(self, layers: int) -> "StPrompts":
        settings = self.settings
        prefix = min(settings.prompt_layers, layers), 2, settings.prompt_length, self.shape.width
        return StPrompts(settings.pool, prefix).to(self.device)


class PromptedClassifier(nn.Module):
    def __init__(
        self, backbone: Backbone, prompts: "StPrompts", arrays: Arrays, centroid_weight: float
    ) -> None:
        super().__init__()
        self.prompts, self._backbone, self._weight = prompts, backbone, centroid_weight
        self._own = {k: torch.tensor(v, device=backbone.device) for k, v in arrays.items()}

    def by_text(self, features: Tensor, frames: Tensor, tasks: list[int]) -> tuple[Tensor, Tensor]:
        singles, projection = frames.flatten(0, 1)[:, None], self._own["projection"]
        prompted = self._backbone.encode(singles, prefixes=self.prompts(features, tasks))
        prompted = prompted @ projection.T if projection.numel() else prompted
        clips = normalize(normalize(prompted, dim=2).reshape(*frames.shape[:2], -1).mean(1))
        return self._own["scale"] * clips @ self._own["names"].T, clips

    def select(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return each clip's task, and its distance to each class's centroids."""
        distances = class_distances(features, self._own["centroids"])
        return self._own["owners"][distances.argmin(1)], distances

    def forward(self, features: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        tasks, distances = self.select(features)
        logits, clips = self.by_text(features, frames, tasks.tolist())
        return logits - self._weight * distances, clips


class StPrompts(nn.Module):
    """The prompts, which are key and value prefixes in the encoder's first layers.

    `prefix` is the shape of one prompt: (layers, 2, length, width).
    """

    def __init__(self, pool: int, prefix: tuple[int, ...]) -> None:
        super().__init__()
        self.shared, self.tasks, self._prefix = ContextPool(pool, prefix), nn.ModuleList(), prefix

    def add_task(self) -> nn.Module:
        prompts = INITIAL_SPREAD * torch.randn(GRAINS, *self._prefix)
        self.tasks.append(nn.ParameterList([prompts.to(self.shared.keys.device)]))
        return self.tasks[-1]

    def forward(self, features: Tensor, tasks: list[int]) -> Tensor:
        """Return every frame's prefixes: (clips x frames, layers, 2, 4 x length, width).

        The spatial prompt is the same for all frames, and the temporal one runs from minus itself
        to itself along the clip. The comprehensive one is added to the mean of the shared mixes.
        """
        shared = self.shared(features)
        own = torch.stack([next(self.tasks[task].parameters()) for task in tasks])
        spatial, temporal, whole = own[:, None].unbind(2)
        ramp = torch.linspace(-1, 1, features.shape[1], device=features.device)
        parts = spatial, ramp.view(-1, 1, 1, 1, 1) * temporal, whole + shared.mean(1, keepdim=True)
        return torch.cat([shared, *(part.expand_as(shared) for part in parts)], 4).flatten(0, 1)


class ContextPool(nn.Module):
    """The pool that all tasks share. A frame's mix depends on how its neighbours differ from it."""

    def __init__(self, size: int, prefix: tuple[int, ...]) -> None:
        super().__init__()
        self.keys = nn.Parameter(torch.randn(size, 2 * prefix[-1]))
        self.prompts = nn.Parameter(INITIAL_SPREAD * torch.randn(size, *prefix))

    def forward(self, features: Tensor) -> Tensor:
        """Turn features without prompts into (clips, frames, layers, 2, length, width)."""
        changes = pad(normalize(features, dim=2).diff(dim=1), (0, 0, 1, 1))
        context = normalize(torch.cat([changes[:, :-1], changes[:, 1:]], 2), dim=2)
        return torch.einsum("ntp,p...->nt...", (context @ self.keys.T).softmax(2), self.prompts)


def grains(features: Tensor) -> list[Tensor]:
    """Return a clip's spatial, temporal and comprehensive vectors, each (clips, vectors, width)."""
    frames = normalize(features, dim=2)
    changes = frames.diff(dim=1) if frames.shape[1] > 1 else 0 * frames
    return [frames, changes, frames.mean(1, keepdim=True)]


def k_means(vectors: Tensor, count: int, random: np.random.Generator) -> Tensor:
    """Return `count` centroids. With too few vectors, some are repeated."""
    centroids = vectors[np.resize(random.permutation(len(vectors)), count)]
    for _ in range(K_MEANS_ROUNDS):
        nearest = torch.cdist(vectors, centroids).argmin(1)
        for number in nearest.unique():
            centroids[number] = vectors[nearest == number].mean(0)
    return centroids


def class_distances(features: Tensor, centroids: Tensor) -> Tensor:
    """Add up, over the grains, the mean squared distance to a class's nearest centroid.

    `centroids` is (classes, grains, count, width), and the result (clips, classes).
    """
    distances = [
        torch.cdist(vectors, own.flatten(0, 1)).square().unflatten(2, own.shape[:2]).amin(3).mean(1)
        for vectors, own in zip(grains(features), centroids.unbind(1), strict=True)
    ]
    return torch.stack(distances).sum(0)
