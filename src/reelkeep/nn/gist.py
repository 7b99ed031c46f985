"""Clip summaries, and the nearest class mean among them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from reelkeep.core.spec import FeatureShape
from reelkeep.core.streams import split_streams

COEFFICIENTS = 4
BLOCKS = COEFFICIENTS + 1
APPEARANCE, TREND, MOTION = 0, 1, BLOCKS - 1


def unit_frames(features: Tensor) -> Tensor:
    return functional.normalize(features, dim=-1)


def summarise(frames: Tensor) -> Tensor:
    """Unit frames (clips, L, width) -> (clips, BLOCKS, width).

    The blocks are the first cosine coefficients over time (the mean, the trend and two bends),
    which see order, and the standard deviation over time, which sees motion of any phase.
    """
    length = frames.shape[1]
    times = (torch.arange(length).to(frames) + 0.5) / length
    orders = torch.arange(COEFFICIENTS).to(frames)[:, None]
    # Not `where`, which torch 2.11 cannot export with two numbers.
    scale = (1 + (orders > 0).float()).sqrt() * (orders < length) / length
    coefficients = (scale * torch.cos(torch.pi * orders * times)) @ frames
    spread = (frames - coefficients[:, :1]).square().mean(1, keepdim=True).sqrt()
    return torch.cat([coefficients, spread], 1)


class NearestMean(nn.Module):
    """Features -> (logits, embeddings): the cosine to each class's mean summary, once whitened."""

    scales: Tensor
    weights: Tensor
    whitening: Tensor
    centre: Tensor
    prototypes: Tensor

    def __init__(
        self, means: Tensor, whitening: Tensor, scales: Tensor, trend_weight: float
    ) -> None:
        super().__init__()
        self.register_buffer("scales", scales)
        weights = torch.ones(BLOCKS, 1)
        weights[TREND] = trend_weight
        self.register_buffer("weights", weights)
        self.register_buffer("whitening", whitening)
        self.register_buffer("centre", means.mean(0))
        self.register_buffer("prototypes", self._direction(means))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self._direction(summarise(unit_frames(features)))
        return embedding @ self.prototypes.T * self.scales, embedding

    def _direction(self, summaries: Tensor) -> Tensor:
        whitened = (self.weights * (summaries - self.centre) @ self.whitening).flatten(1)
        # Below this length a summary is rounding error: it has no direction, and scores evenly.
        return functional.normalize(whitened, eps=1e-4)


class SumOfStreams(nn.Module):
    """Adds the logits of one classifier per stream, which beats one classifier of them all."""

    def __init__(self, classifiers: Sequence[nn.Module], shape: FeatureShape) -> None:
        super().__init__()
        self.classifiers, self.shape = nn.ModuleList(classifiers), shape

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        pairs = zip(self.classifiers, split_streams(features, self.shape), strict=True)
        logits, embeddings = zip(*[classify(stream) for classify, stream in pairs], strict=True)
        return torch.stack(logits).sum(0), torch.cat(embeddings, 1)
