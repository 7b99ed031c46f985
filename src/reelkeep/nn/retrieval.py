"""The memory retrieval (MR) module: a semantic prompt and sparse features -> dense features."""

from torch import Tensor, nn

from reelkeep.nn.layers import CrossAttention, DropPath, feed_forward
from reelkeep.nn.time import upsample_linear


class MemoryRetrieval(nn.Module):
    """With `rank`, the attention and the FFN work at that width instead of the paper's.

    Like its variants, it takes prompts (clips or 1, L, width), sparse features (clips, l, width)
    and the indices (clips, l) of their frames.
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
    """Retrieves only the difference from the interpolated sparse features, which starts at zero.

    The paper's module must learn to pass a frame through at all, and tens of clips are too few.
    """

    def __init__(self, width: int, heads: int = 12, drop_path: float = 0.0, rank: int = 0) -> None:
        super().__init__(width, heads, drop_path, rank)
        for name in "attention.output.weight", "ffn.3.weight":
            nn.init.zeros_(self.get_parameter(name))

    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        difference = super().forward(prompt, sparse, frames) - prompt
        return upsample_linear(sparse, frames, prompt.shape[1]) + difference
