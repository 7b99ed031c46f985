"""ESSENTIAL's memory retrieval (MR) module: dense features from a prompt and sparse ones."""

from torch import Tensor, nn

from reelkeep.nn.layers import CrossAttention, DropPath, feed_forward
from reelkeep.nn.time import upsample_linear


class MemoryRetrieval(nn.Module):
    """Cross-attention from a prompt to sparse features, followed by an FFN.

    Like its variants, it takes prompts (clips or 1, L, width), sparse features (clips, l, width)
    and the indices (clips, l) of their frames. With `rank`, the attention and the FFN work at that
    width instead of the paper's.
    """

    def __init__(self, width: int, heads: int = 12, drop_path: float = 0.0, rank: int = 0) -> None:
        super().__init__()
        self.attention = CrossAttention(width, heads, rank or width)
        self.ffn = feed_forward(width, rank or 4 * width)
        self.drop_path = DropPath(drop_path)

    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        mixed = self.drop_path(self.attention(prompt, sparse)) + prompt  # equation 5
        dense: Tensor = self.drop_path(self.ffn(mixed)) + mixed  # equation 6
        return dense


class AnchoredRetrieval(MemoryRetrieval):
    """Predicts only a residual, initially zero, on top of the interpolated sparse features.

    The paper's module must first learn to pass a frame through, and tens of clips are too few for
    that.
    """

    def __init__(self, width: int, heads: int = 12, drop_path: float = 0.0, rank: int = 0) -> None:
        super().__init__(width, heads, drop_path, rank)
        for name in "attention.output.weight", "ffn.3.weight":
            nn.init.zeros_(self.get_parameter(name))

    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        difference = super().forward(prompt, sparse, frames) - prompt
        return upsample_linear(sparse, frames, prompt.shape[1]) + difference
