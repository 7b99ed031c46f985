"""HCE, on TCD's classifier and balancing."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, cosine_similarity, cross_entropy, normalize

from reelkeep.core.arrays import Ints
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.trained.base import Batch, ClipClassifier, PixelClips
from reelkeep.research.methods.trained.tcd import BalancingMethod
from reelkeep.research.nn.layers import off_mps
from reelkeep.research.settings.trained import HceSettings
from reelkeep.research.training.loop import in_micro_batches

LEAST_VARIANCE = 1e-6


class Hce(BalancingMethod[HceSettings]):
    """Our reading of HCE (Liang et al., 2024), of which only a description is known.

    It distils features by matching them across places, and weighs each class by the variance of its
    hypercorrelation. All formulas here are guesses.
    docs/research/methods.md says what the description gives.
    """

    settings_type = HceSettings

    def objective(
        self, task: Task, clips: PixelClips, old: ClipClassifier | None
    ) -> Callable[[Batch], Tensor]:
        if old is None:
            return lambda batch: cross_entropy(batch.logits, batch.labels)
        weights, settings = self.class_weights(clips), self.settings

        def loss(batch: Batch) -> Tensor:
            losses = cross_entropy(batch.logits, batch.labels, weights, reduction="none")
            before, now = places(old.network(batch.frames).maps), places(batch.new.maps)
            distance = matched_distance(before, now, settings.temperature)
            return losses.mean() + settings.map_weight * distance

        return loss

    @torch.no_grad()
    def class_weights(self, clips: PixelClips) -> Tensor:
        """Weigh a class by the variance of its clips' hypercorrelation, as the task begins."""

        def variances(rows: Ints) -> Tensor:
            own = places(self.network(clips.plain(rows)).maps)
            return _hypercorrelation(own, own).flatten(1).var(1, correction=0)

        at_once, labels = self.backbone.clips_at_once, clips.labels
        of_clips = in_micro_batches(variances, (len(clips),), at_once, self.device).cpu().numpy()
        means = np.bincount(labels, of_clips) / np.bincount(labels) + LEAST_VARIANCE
        return torch.tensor(means / means.mean(), dtype=torch.float32, device=self.device)


def places(maps: list[Tensor]) -> list[Tensor]:
    """Pool each stage to the last one's grid: unit vectors (clips, frames x cells, channels)."""
    grid = maps[-1].shape[3], maps[-1].shape[4]
    pooled = (_pooled(each.flatten(0, 1), grid).movedim(1, 3) for each in maps)
    return [normalize(each.reshape(len(maps[0]), -1, each.shape[3]), dim=2) for each in pooled]


def _pooled(maps: Tensor, grid: tuple[int, int]) -> Tensor:
    """MPS pools only to a grid that divides the maps."""
    divides = maps.shape[2] % grid[0] == maps.shape[3] % grid[1] == 0
    return adaptive_avg_pool2d(maps if divides else off_mps(maps), grid).to(maps.device)


def _hypercorrelation(old: list[Tensor], new: list[Tensor]) -> Tensor:
    """Match every old place with every new one at each depth, and average over the depths."""
    return torch.stack([(a @ b.mT).relu() for a, b in zip(old, new, strict=True)]).mean(0)


def matched_distance(old: list[Tensor], new: list[Tensor], temperature: float) -> Tensor:
    """Compare each old place with the new places that it matches, wherever they are."""
    matches = (_hypercorrelation(old, new).detach() / temperature).softmax(2)
    cosines = [cosine_similarity(a, matches @ b, dim=2) for a, b in zip(old, new, strict=True)]
    return 1 - torch.stack(cosines).mean()
