"""Classifiers that score each frame's feature, and average over a clip's frames."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from reelkeep.nn.classifier import INITIAL_SCALE, GrowingClassifier


class LinearClassifier(GrowingClassifier):
    def forward(self, embedding: Tensor) -> Tensor:
        return super().forward(embedding).mean(1)


class DistanceClassifier(GrowingClassifier):
    """TCD's: a logit is -eta sigma^2 times the squared distance between two unit vectors.

    The first `fixed` classes' vectors get no gradient.
    """

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.eta, self.sigma = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))
        self.fixed = 0

    def forward(self, embedding: Tensor) -> Tensor:
        weight = torch.cat([self.weight[: self.fixed].detach(), self.weight[self.fixed :]])
        cosines = normalize(embedding, dim=2).mean(1) @ normalize(weight).T
        return self.eta * self.sigma.square() * 2 * (cosines - 1)


class SubspaceClassifier(GrowingClassifier):
    """A class's row holds a basis. Its logit grows with the share of a feature that lies in it."""

    singular_values: Tensor  # (classes, size): how much of a class's frames each vector holds.

    def __init__(self, width: int, size: int) -> None:
        super().__init__(size * width, 0.0)
        self._size = size
        self.register_buffer("singular_values", torch.empty(0, size))

    def grow(self, classes: int) -> None:
        self.singular_values = pad(self.singular_values, (0, 0, 0, classes - len(self.bias)))
        super().grow(classes)

    def remove(self, label: int) -> None:
        values = self.singular_values
        self.singular_values = torch.cat([values[:label], values[label + 1 :]])
        super().remove(label)

    @property
    def bases(self) -> Tensor:
        """(classes, size, width)"""
        return torch.unflatten(self.weight, 1, (self._size, -1))

    def forward(self, embedding: Tensor) -> Tensor:
        inside = torch.einsum("ntw,csw->ntcs", normalize(embedding, dim=2), self.bases)
        return INITIAL_SCALE * inside.square().sum(3).mean(1)

    def overlaps(self) -> tuple[Tensor, Tensor]:
        """Return how far a basis is from orthonormal, and how much two overlap, on average."""
        vectors, classes = self.bases.flatten(0, 1), len(self.bases)
        errors = vectors @ vectors.T - torch.eye(len(vectors), device=vectors.device)
        pairs = errors.square().reshape(classes, self._size, classes, self._size).sum((1, 3))
        return pairs.diag().mean(), (pairs.sum() - pairs.trace()) / max(classes * (classes - 1), 1)
