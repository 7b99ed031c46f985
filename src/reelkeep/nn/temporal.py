"""The temporal encoder: frame features -> one clip feature (equation 1)."""

import torch
from torch import Tensor, nn

from reelkeep.nn.layers import INIT_STD, CrossAttention, DropPath, feed_forward


class TemporalLayer(nn.Module):
    def __init__(self, width: int, heads: int, ffn: bool, drop_path: float) -> None:
        super().__init__()
        self.attention = CrossAttention(width, heads, width)
        self.ffn = feed_forward(width, 4 * width) if ffn else None
        self.drop_path = DropPath(drop_path)

    def forward(self, query: Tensor, frames: Tensor) -> Tensor:
        query = query.add(self.drop_path(self.attention(query, frames)))
        if self.ffn is not None:
            query = query.add(self.drop_path(self.ffn(query)))
        return query


class TemporalEncoder(nn.Module):
    """A learned query that attends to the frames. It sees order only through their positions."""

    def __init__(self, width: int, layers: int, heads: int, ffn: bool, drop_path: float) -> None:
        super().__init__()
        self.query = nn.Parameter(INIT_STD * torch.randn(width))
        self.layers = nn.ModuleList(
            TemporalLayer(width, heads, ffn, drop_path) for _ in range(layers)
        )

    def forward(self, frames: Tensor) -> Tensor:
        query = self.query[None, None]
        for layer in self.layers:
            query = layer(query, frames)
        return query[:, 0]  # (clips, width)
