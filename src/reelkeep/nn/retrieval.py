"""The memory retrieval (MR) module with its semantic prompt: sparse features -> dense ones."""

import torch
from torch import Tensor, nn

from reelkeep.nn.layers import CrossAttention, DropPath, feed_forward


class MemoryRetrieval(nn.Module):
    """With `rank`, the attention and the FFN work at that width instead of the paper's."""

    def __init__(
        self, frames: int, width: int, heads: int = 12, drop_path: float = 0.0, rank: int = 0
    ) -> None:
        super().__init__()
        self.prompt = nn.Parameter(torch.rand(frames, width))
        self.attention = CrossAttention(width, heads, rank or width)
        self.ffn = feed_forward(width, rank or 4 * width)
        self.drop_path = DropPath(drop_path)

    def forward(self, sparse: Tensor) -> Tensor:
        prompt = self.prompt[None]
        mixed = self.drop_path(self.attention(prompt, sparse)) + prompt  # equation 5
        dense: Tensor = self.drop_path(self.ffn(mixed)) + mixed  # equation 6
        return dense
