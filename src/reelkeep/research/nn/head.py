"""The trained head that ESSENTIAL and its baselines share: a temporal encoder and a classifier."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reelkeep.research.nn.layers import (
    INIT_STD,
    CrossAttention,
    DropPath,
    feed_forward,
    one_hot,
    prepend,
    trend,
    upsample_linear,
)

NEAR_ZERO = 2e-5
INITIAL_SCALE = 16.0
FAINT_DRIFT = 0.1


class GrowingClassifier(nn.Module):
    """A linear classifier that gains and loses classes."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.weight = nn.Parameter(torch.empty(0, width))
        self.bias = nn.Parameter(torch.empty(0))

    def grow(self, classes: int) -> None:
        """Add rows until there are `classes`. Existing rows keep their values."""
        rows = NEAR_ZERO * torch.randn(classes - len(self.bias), self.weight.shape[1])
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), rows.to(self.weight)]))
        self.bias = nn.Parameter(functional.pad(self.bias.detach(), (0, len(rows))))

    def remove(self, label: int) -> None:
        others = [row for row in range(len(self.bias)) if row != label]
        self.weight = nn.Parameter(self.weight.detach()[others])
        self.bias = nn.Parameter(self.bias.detach()[others])

    def forward(self, embedding: Tensor) -> Tensor:
        return functional.linear(self.dropout(embedding), self.weight, self.bias)


class CosineClassifier(GrowingClassifier):
    """Logits are cosines times one learned scale: no class can win by the size of its weights."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.scale = nn.Parameter(torch.tensor([INITIAL_SCALE]))

    def cosines(self, embedding: Tensor) -> Tensor:
        return functional.normalize(embedding) @ functional.normalize(self.weight).T

    def forward(self, embedding: Tensor) -> Tensor:
        return self.scale * self.cosines(self.dropout(embedding))


class TemporalLayer(nn.Module):
    def __init__(self, width: int, heads: int, ffn: bool, drop_path: float) -> None:
        super().__init__()
        self.attention = CrossAttention(width, heads, width)
        self.ffn = feed_forward(width, 4 * width) if ffn else None
        self.drop_path = DropPath(drop_path)

    def forward(self, queries: Tensor, context: Tensor) -> Tensor:
        queries = queries.add(self.drop_path(self.attention(queries, context)))
        return queries if self.ffn is None else queries.add(self.drop_path(self.ffn(queries)))


class TemporalEncoder(nn.Module):
    """Pools a clip's features into one, as in ESSENTIAL's equation 1.

    A learned query attends to the frames, and sees their order only through their positions. With
    `self_attention` (Table 9), the query joins the frames and all attend to each other.
    """

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int = 12,
        ffn: bool = False,
        drop_path: float = 0.0,
        self_attention: bool = False,
    ) -> None:
        super().__init__()
        self.query = nn.Parameter(INIT_STD * torch.randn(width))
        self.self_attention = self_attention
        self.layers = nn.ModuleList(
            TemporalLayer(width, heads, ffn, drop_path) for _ in range(layers)
        )

    def forward(self, frames: Tensor) -> Tensor:
        clip: Tensor = self.layers[-1](*self._last_inputs(frames))
        return clip[:, 0]  # (clips, width)

    def frame_attention(self, frames: Tensor) -> Tensor:
        """Return how much the last layer attends to each step: (clips, steps)."""
        last = self.layers[-1]
        assert isinstance(last, TemporalLayer)
        return last.attention.shares(*self._last_inputs(frames))[:, 0, -frames.shape[1] :]

    def _last_inputs(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the query and the context that reach the last layer."""
        tokens = self.query[None, None]
        if self.self_attention:
            tokens = prepend(tokens, frames)
        for layer in self.layers[:-1]:
            tokens = layer(tokens, tokens if self.self_attention else frames)
        return tokens[:, :1], tokens if self.self_attention else frames


class Head(nn.Module):
    """Position embeddings, temporal encoder and classifier: features -> (logits, embeddings).

    Three additions help it learn from tens of clips; the published method has none of them.
    `centre` is subtracted from every step. With `mean_frame`, the clip's mean is added to the
    temporal encoder's output, so that training starts from a useful embedding. With a `trend_gain`,
    the clip's trend over time is appended: learned positions alone need more clips to see order.
    With `drawn_positions`, which are as large as a clip's changes, that mean and that trend leave
    the positions out, or they would differ between a clip and its stored frames.
    """

    centre: Tensor

    def __init__(
        self,
        encoder: TemporalEncoder,
        classifier: GrowingClassifier,
        frames: int,
        trend_gain: float,
        mean_frame: bool,
        drawn_positions: bool,
    ) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(frames, len(encoder.query)))
        self.register_buffer("centre", torch.zeros(len(encoder.query)))
        self.encoder = encoder
        self.classifier = classifier
        self.trend_gain = trend_gain
        self.mean_frame = mean_frame
        self.drawn_positions = drawn_positions

    def place(self, features: Tensor, frames: Tensor | None = None) -> Tensor:
        """Add position embeddings to whole clips, or to sparse features taken at `frames`."""
        if frames is None:
            return features + self.positions
        return features + one_hot(frames, len(self.positions)) @ self.positions

    def embed(self, placed: Tensor, frames: Tensor | None = None) -> Tensor:
        centred = placed - self.centre
        embedding: Tensor = self.encoder(centred)  # equations 1 and 7
        # A prompt of another length than the clip retrieves steps that have no position.
        if self.drawn_positions and (frames is not None or len(self.positions) == placed.shape[1]):
            centred = centred - self.place(torch.zeros_like(placed), frames)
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
