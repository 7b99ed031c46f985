"""The trained head that ESSENTIAL and its baselines share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reelkeep.nn.classifier import GrowingClassifier
from reelkeep.nn.temporal import TemporalEncoder
from reelkeep.nn.time import one_hot, trend, upsample_linear

FAINT_DRIFT = 0.1


class Head(nn.Module):
    """Position embeddings, temporal encoder and classifier: features -> (logits, embeddings).

    Three additions help it learn from tens of clips; the published method has none of them.
    `centre` is subtracted from every step. With `mean_frame`, the clip's mean is added to the
    temporal encoder's output, so that training starts from a useful embedding. With a `trend_gain`,
    the clip's trend over time is appended: learned positions alone need more clips to see order.
    """

    centre: Tensor

    def __init__(
        self,
        encoder: TemporalEncoder,
        classifier: GrowingClassifier,
        frames: int,
        trend_gain: float,
        mean_frame: bool,
    ) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(frames, len(encoder.query)))
        self.register_buffer("centre", torch.zeros(len(encoder.query)))
        self.encoder = encoder
        self.classifier = classifier
        self.trend_gain = trend_gain
        self.mean_frame = mean_frame

    def place(self, features: Tensor, frames: Tensor | None = None) -> Tensor:
        """Add position embeddings to whole clips, or to sparse features taken at `frames`."""
        if frames is None:
            return features + self.positions
        return features + one_hot(frames, len(self.positions)) @ self.positions

    def embed(self, placed: Tensor, frames: Tensor | None = None) -> Tensor:
        centred = placed - self.centre
        embedding: Tensor = self.encoder(centred)  # equations 1 and 7
        if self.mean_frame:
            embedding = embedding + functional.layer_norm(centred.mean(1), placed.shape[2:])
        if not self.trend_gain:
            return embedding
        if frames is not None:
            centred = upsample_linear(centred, frames, len(self.positions))
        drift = trend(centred)
        # Scale to a root mean square of 1, except for a drift so faint that it is only noise.
        floor = FAINT_DRIFT * placed.detach().square().mean((1, 2)).sqrt()[:, None] + 1e-12
        drift = drift / (drift.square().mean(1, keepdim=True) + floor**2).sqrt()
        return torch.cat([embedding, self.trend_gain * drift], 1)

    def classify(self, placed: Tensor, frames: Tensor | None = None) -> Tensor:
        logits: Tensor = self.classifier(self.embed(placed, frames))  # equation 2
        return logits

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(self.place(features))
        return self.classifier(embedding), embedding
