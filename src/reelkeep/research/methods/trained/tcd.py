"""TCD, and the base that it shares with FrameMaker and HCE."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from reelkeep.core.arrays import Floats, Ints, State
from reelkeep.core.results import Memory
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.trained.base import Batch, ClipClassifier, PixelClips, direction
from reelkeep.research.methods.trained.replaying import ReplayingMethod
from reelkeep.research.methods.video_replay import fit_resumably
from reelkeep.research.nn.video_resnet import DistanceClassifier
from reelkeep.research.settings.trained import BalancingSettings, TcdSettings

S = TypeVar("S", bound=BalancingSettings)
LOSS_SCALE = 1024  # Unscaled, the early stages' gradients would underflow in float16.


class BalancingMethod(ReplayingMethod[S]):
    """TCD's classifier and its final balancing, which FrameMaker and HCE take over."""

    classifier: DistanceClassifier

    @abstractmethod
    def objective(
        self, task: Task, clips: PixelClips, old: ClipClassifier | None
    ) -> Callable[[Batch], Tensor]:
        """Return the loss of the main stage."""

    def class_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(logits, labels)

    def new_classifier(self) -> DistanceClassifier:
        return DistanceClassifier(self.shape.width, 0.0)

    def train_task(self, task: Task, clips: PixelClips, old: ClipClassifier | None) -> None:
        """A new class starts at its mean direction. The old ones' vectors stay as they are."""
        weight, known = self.classifier.weight.detach(), int(np.count_nonzero(task.earlier_clips))
        length = weight[:known].norm(dim=1).mean() if known else 1
        new = range(known, task.class_count)
        for label, features in self.features_by_class(task, clips, new, "class means"):
            weight[label] = length * normalize(direction(features).mean(0), dim=0)
        self.classifier.fixed = known
        self.fit(task, clips, self.objective(task, clips, old))
        self.classifier.fixed = 0

    def after_memory(self, task: Task) -> None:
        settings, clips = self.settings, PixelClips(self.backbone, None, self.store)
        if not (task.index and settings.balancing_epochs):
            return

        def loss(rows: Ints, random: np.random.Generator) -> Tensor:
            batch = self.forward(clips, rows, random)
            return self.class_loss(batch.logits, batch.labels)

        own = {"epochs": settings.balancing_epochs, "learning_rate": settings.balancing_rate}
        fit_resumably(
            task,
            "balancing",
            [self.classifier],
            loss,
            clips=len(clips),
            settings=settings.model_copy(update=own | {"schedule": "constant"}),
            device=self.device,
            clips_at_once=self.backbone.clips_at_once,
            rate_name="balancing_rate",
        )


class Tcd(BalancingMethod[TcdSettings]):
    """TCD (Park, Kang and Han, 2021): distillation, weighted by frame and channel importance."""

    settings_type = TcdSettings
    importance: list[Tensor]  # (frames, channels) for each stage, and then for the features.

    def class_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy, with the largest logit in the right one's place in the denominator."""
        rivals = logits.scatter(1, labels[:, None], logits.amax(1, keepdim=True))
        return (rivals.logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]).mean()

    def objective(
        self, task: Task, clips: PixelClips, old: ClipClassifier | None
    ) -> Callable[[Batch], Tensor]:
        settings, known = self.settings, self.classifier.fixed
        feature_weight = settings.feature_weight * math.sqrt(
            known / max(task.class_count - known, 1)
        )

        def loss(batch: Batch) -> Tensor:
            maps, features = batch.new
            total = self.class_loss(batch.logits, batch.labels)
            total = total + settings.decorrelation * _mean(list(map(frame_correlation, maps)))
            if old is None:
                return total
            before = old.network(batch.frames)
            of_maps = _mean(list(map(map_distance, maps, before.maps, self.importance)))
            of_features = feature_distance(features, before.features, self.importance[-1])
            return total + settings.map_weight * of_maps + feature_weight * of_features

        return loss

    def train_task(self, task: Task, clips: PixelClips, old: ClipClassifier | None) -> None:
        super().train_task(task, clips, old)
        self.importance = self.measure_importance(task, clips)

    @torch.enable_grad()
    def measure_importance(self, task: Task, clips: PixelClips) -> list[Tensor]:
        """Add up the class loss's squared gradient for each frame and channel. Its mean is 1."""
        maps, features = self.network(clips.plain(np.arange(1)))
        totals = [each.new_zeros(each.shape[1:3]) for each in (*maps, features)]

        def add(rows: Ints) -> None:
            maps, features = self.network(clips.plain(rows))
            labels = torch.tensor(clips.labels[rows], dtype=torch.int64, device=self.device)
            loss = LOSS_SCALE * len(rows) * self.class_loss(self.classifier(features), labels)
            gradients = torch.autograd.grad(loss, [*maps, features])
            for total, gradient in zip(totals, gradients, strict=True):
                total += gradient.square().reshape(len(rows), *total.shape, -1).sum((0, 3))

        self.add_up(task, "importance", totals, add, len(clips))
        # With one class there is no gradient.
        return [total / total.mean() if total.any() else total + 1 for total in totals]

    def choose(self, directions: Floats, count: int) -> Ints:
        """Take the clips nearest to the class's mean."""
        return np.argsort(-directions @ directions.mean(0), kind="stable")[:count]

    def memory(self) -> Memory:
        return replace(super().memory(), statistics=sum(each.nbytes for each in self.importance))

    def state(self) -> State:
        maps = {str(n): each.cpu().numpy() for n, each in enumerate(self.importance)}
        return super().state() | {"importance": maps}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        maps = state["importance"]
        self.importance = [torch.tensor(maps[str(n)], device=self.device) for n in range(len(maps))]


def map_distance(new: Tensor, old: Tensor, importance: Tensor) -> Tensor:
    """Compare one stage's maps (clips, frames, channels, height, width) by their shapes."""
    ours, theirs = (normalize(maps.square().flatten(3), dim=3) for maps in (new, old))
    distances: Tensor = (ours - theirs).norm(dim=3)
    return (importance * distances).mean() / math.sqrt(new.shape[1])


def feature_distance(new: Tensor, old: Tensor, importance: Tensor) -> Tensor:
    return (importance * (normalize(new, dim=2) - normalize(old, dim=2)).square()).sum(2).mean()


def frame_correlation(maps: Tensor) -> Tensor:
    """Return how alike a channel's maps are from frame to frame, summed over the channels."""
    frames, by_channel = maps.shape[1], normalize(maps.flatten(3).transpose(1, 2), dim=3)
    excess = by_channel @ by_channel.mT - torch.eye(frames, device=maps.device)
    norms: Tensor = excess.flatten(2).norm(dim=2)
    return norms.sum(1).mean() / max(frames * (frames - 1), 1)


def _mean(losses: list[Tensor]) -> Tensor:
    return torch.stack(losses).mean()
