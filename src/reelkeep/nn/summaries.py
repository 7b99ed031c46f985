"""Clip summaries, and the nearest class mean among them.

These work on NumPy arrays and on torch tensors, so that predicting needs no torch and an export
computes the same. The argument `library` is the module `numpy` or `torch`.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.spec import FeatureShape
from reelkeep.core.streams import split_streams

COEFFICIENTS = 4
BLOCKS = COEFFICIENTS + 1
APPEARANCE, TREND, MOTION = 0, 1, BLOCKS - 1
# Below this length a summary is rounding error: it has no direction, and scores evenly.
SHORTEST_SUMMARY = 1e-4


def unit_vectors(vectors: Any, shortest: float = 1e-12) -> Any:
    return vectors / ((vectors * vectors).sum(-1)[..., None] ** 0.5).clip(min=shortest)


def cosine_basis(length: int) -> Floats:
    """Return the matrix (COEFFICIENTS, length) that gives the first cosine coefficients."""
    times, orders = (np.arange(length) + 0.5) / length, np.arange(COEFFICIENTS)[:, None]
    scale = np.sqrt(1 + (orders > 0)) * (orders < length) / length
    basis: Floats = scale * np.cos(np.pi * orders * times)
    return basis


def summarise(frames: Any, basis: Any, library: ModuleType = np) -> Any:
    """Turn unit frames (clips, L, width) into summaries (clips, BLOCKS, width).

    The blocks are the first cosine coefficients over time (the mean, the trend and two bends),
    which see order, and the standard deviation over time, which sees motion of any phase.
    """
    coefficients = basis @ frames
    deviations = frames - coefficients[:, :1]
    spread = (deviations * deviations).mean(1)[:, None] ** 0.5
    return library.concatenate([coefficients, spread], 1)


class NearestMean(NamedTuple):
    """Classifies one stream by the cosine to each class's mean summary, once whitened."""

    basis: Any
    weights: Any
    whitening: Any
    centre: Any
    scales: Any
    prototypes: Any = None

    @classmethod
    def of(
        cls, means: Floats, whitening: Floats, scales: Floats, trend_weight: float, steps: int
    ) -> Self:
        weights = np.ones((BLOCKS, 1))
        weights[TREND] = trend_weight
        own = cls(cosine_basis(steps), weights, whitening, means.mean(0), scales)
        own = own._replace(prototypes=own.direction(means))
        return cls(*(array.astype(np.float32) for array in own))

    def direction(self, summaries: Any) -> Any:
        rows = (self.weights * (summaries - self.centre)).reshape(-1, self.whitening.shape[0])
        whitened = (rows @ self.whitening).reshape(summaries.shape[0], -1)
        return unit_vectors(whitened, SHORTEST_SUMMARY)


def classify(
    classifiers: Sequence[NearestMean], shape: FeatureShape, features: Any, library: ModuleType = np
) -> tuple[Any, Any]:
    """Return logits and embeddings.

    The logits of one classifier per stream are added, which beats one classifier of them all.
    """
    logits, embeddings = [], []
    for each, stream in zip(classifiers, split_streams(features, shape), strict=True):
        embeddings.append(each.direction(summarise(unit_vectors(stream), each.basis, library)))
        logits.append(embeddings[-1] @ each.prototypes.T * each.scales)
    return sum(logits[1:], logits[0]), library.concatenate(embeddings, 1)
