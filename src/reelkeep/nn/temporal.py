"""The temporal encoder, which pools a clip's features into one (ESSENTIAL's equation 1)."""

import torch
from torch import Tensor, nn

from reelkeep.nn.layers import INIT_STD, CrossAttention, DropPath, feed_forward, prepend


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
    """A learned query that attends to the frames. It sees order only through their positions.

    With `self_attention` (Table 9), the query joins the frames and all attend to each other.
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
