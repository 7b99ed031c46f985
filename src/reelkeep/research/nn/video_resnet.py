"""A trainable ResNet for clips, with its batch norm and its classifiers.

Each classifier scores every frame's feature, and averages over a clip's frames.
"""

from typing import NamedTuple

import torch
from torch import Tensor, distributed, nn
from torch.nn.functional import batch_norm, normalize, pad

from reelkeep.core.ranks import rank_count
from reelkeep.encoders.encoder import PretrainedEncoder, mixed_precision
from reelkeep.research.nn.head import INITIAL_SCALE, GrowingClassifier

NORM_MOMENTUM = 0.1
SHIFTED_SHARE = 8  # One channel in this many comes from the next frame, and one from the last.


class Activations(NamedTuple):
    maps: list[Tensor]  # After each stage: (clips, frames, channels, height, width)
    features: Tensor  # (clips, frames, width)


class VideoResNet(nn.Module):
    """TSN, or with `shift` TSM (Lin, Gan and Han, 2019). It takes over `encoder`, a copy."""

    def __init__(self, encoder: PretrainedEncoder, shift: bool, last_relu: bool) -> None:
        super().__init__()
        self.encoder, self._shift, self._last_relu = encoder, shift, last_relu
        for name, module in list(encoder.named_modules()):
            if isinstance(module, nn.BatchNorm2d):
                encoder.set_submodule(name, StepNorm(module))

    @property
    def norms(self) -> "list[StepNorm]":
        return [each for each in self.modules() if isinstance(each, StepNorm)]

    @property
    def convolutions(self) -> list[nn.Conv2d]:
        return [each for each in self.modules() if isinstance(each, nn.Conv2d)]

    def let_norms_learn(self, which: str) -> None:
        """`which` is `all`, `first` or `frozen`."""
        for number, norm in enumerate(self.norms):
            norm.requires_grad_(which == "all" or (which == "first" and number == 0))

    def forward(self, clips: Tensor) -> Activations:
        """Encode pixels (clips, frames, size, size, 3), with values from 0 to 255."""
        model, frames, found = self.encoder.model, clips.shape[1], []
        last = model.encoder.stages[-1].layers[-1]
        with mixed_precision(clips.device):
            maps = model.embedder(self.encoder.normalise(clips.flatten(0, 1)))
            for stage in model.encoder.stages:
                for block in stage.layers:
                    branch = block.layer(shifted(maps, frames) if self._shift else maps)
                    maps = branch + block.shortcut(maps)
                    if self._last_relu or block is not last:
                        maps = block.activation(maps)
                found.append(maps.float().unflatten(0, (-1, frames)))
                maps = found[-1].flatten(0, 1)  # So that the loss has a gradient for what is found.
        return Activations(found, found[-1].mean((3, 4)))


def shifted(maps: Tensor, frames: int) -> Tensor:
    """Move some channels of (clips x frames, channels, height, width) by a frame, zero-padded."""
    clips, fold = maps.unflatten(0, (-1, frames)), maps.shape[1] // SHIFTED_SHARE
    padded = pad(clips[:, :, : 2 * fold], (0, 0, 0, 0, 0, 0, 1, 1))
    parts = padded[:, 2:, :fold], padded[:, :-2, fold:], clips[:, :, 2 * fold :]
    return torch.cat(parts, 2).flatten(0, 1)


class StepNorm(nn.Module):
    """Batch norm for batches that are split into micro-batches and among ranks.

    It normalises each micro-batch by itself, and moves its running statistics once per step. They
    move towards those of the whole batch, so they do not depend on how it is split, and every rank
    has the same. Unless it `learns`, neither they nor the scale and the shift ever change.
    """

    running_mean: Tensor
    running_var: Tensor
    _sums: Tensor  # For each channel, this step's count, sum and sum of squares.

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.weight, self.bias, self._eps = norm.weight, norm.bias, norm.eps
        self.register_buffer("running_mean", norm.running_mean)
        self.register_buffer("running_var", norm.running_var)
        self.register_buffer("_sums", norm.weight.new_zeros(3, len(norm.weight)), persistent=False)

    @property
    def learns(self) -> bool:
        return self.weight.requires_grad

    def forward(self, maps: Tensor) -> Tensor:
        count, affine = maps.numel() // maps.shape[1], (self.weight, self.bias)
        if not (self.training and self.learns and count > 1):
            return batch_norm(maps, self.running_mean, self.running_var, *affine, eps=self._eps)
        mean, variance = torch.zeros_like(self.running_mean), torch.zeros_like(self.running_var)
        normed = batch_norm(maps, mean, variance, *affine, True, momentum=1, eps=self._eps)
        squares = (count - 1) * variance + count * mean.square()
        self._sums += torch.stack([torch.full_like(mean, count), count * mean, squares])
        return normed

    def end_step(self) -> None:
        if rank_count() > 1:
            distributed.all_reduce(self._sums)
        count, total, squares = self._sums
        mean, share = total / count.clamp(min=1), NORM_MOMENTUM * (count > 0)
        variance = (squares - total * mean).clamp(min=0) / (count - 1).clamp(min=1)
        self.running_mean.lerp_(mean, share)
        self.running_var.lerp_(variance, share)
        self._sums.zero_()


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
