"""Telling a clip's task from centroids of its frames, of their changes, and of their mean."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

ROUNDS = 10


def grains(features: Tensor) -> list[Tensor]:
    """Return a clip's spatial, temporal and comprehensive vectors, each (clips, vectors, width)."""
    frames = normalize(features, dim=2)
    changes = frames.diff(dim=1) if frames.shape[1] > 1 else 0 * frames
    return [frames, changes, frames.mean(1, keepdim=True)]


def k_means(vectors: Tensor, count: int, random: np.random.Generator) -> Tensor:
    """Return `count` centroids. With too few vectors, some are repeated."""
    centroids = vectors[np.resize(random.permutation(len(vectors)), count)]
    for _ in range(ROUNDS):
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
