"""The trained head that ESSENTIAL and its baselines share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reelkeep.nn.classifier import GrowingClassifier
from reelkeep.nn.temporal import TemporalEncoder
from reelkeep.nn.time import one_hot, trend


class Head(nn.Module):
    """Positions, temporal encoder and classifier: features -> (logits, embeddings).

    With a `trend_gain`, the clip's trend over time, scaled to that root mean square, joins the
    temporal encoder's output. Learned positions alone need more clips than most users have.
    """

    def __init__(
        self,
        encoder: TemporalEncoder,
        frames: int,
        width: int,
        dropout: float,
        trend_gain: float,
        skip: float = 0.0,
    ) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(frames, width))
        self.encoder = encoder
        self.trend_gain = trend_gain
        self.skip = skip
        self.classifier = GrowingClassifier(width * (2 if trend_gain else 1), dropout)

    def place(self, features: Tensor, frames: Tensor | None = None) -> Tensor:
        """Add positions to whole clips, or to sparse features that stood at `frames`."""
        if frames is None:
            return features + self.positions
        return features + one_hot(frames, len(self.positions)) @ self.positions

    def embed(self, placed: Tensor) -> Tensor:
        embedding: Tensor = self.encoder(placed)  # equations 1 and 7
        if self.skip:
            embedding = embedding + self.skip * functional.layer_norm(
                placed.mean(1), placed.shape[2:]
            )
        if not self.trend_gain:
            return embedding
        drift = trend(placed)
        floor = 0.1 * placed.detach().square().mean((1, 2)).sqrt()[:, None] + 1e-12
        drift = drift / (drift.square().mean(1, keepdim=True) + floor**2).sqrt()
        return torch.cat([embedding, self.trend_gain * drift], 1)

    def classify(self, placed: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.embed(placed))  # equation 2
        return logits

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(self.place(features))
        return self.classifier(embedding), embedding
