"""ESSENTIAL's memory retrieval (MR) module, and the alternatives of its Table 3 (b)."""

from torch import Tensor, nn

from reelkeep.research.nn.layers import (
    CrossAttention,
    DropPath,
    feed_forward,
    linear,
    prepend,
    upsample_linear,
    upsample_nearest,
)


class MemoryRetrieval(nn.Module):
    """Retrieves dense features by cross-attention from a prompt to sparse ones, and an FFN.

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


class SelfAttentionRetrieval(MemoryRetrieval):
    """Prompt and sparse features attend to each other; only the prompt's outputs are kept."""

    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        return super().forward(prompt, prepend(prompt, sparse), frames)


class AddRetrieval(nn.Module):
    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        return prompt + upsample_nearest(sparse, frames, prompt.shape[1])


class MultiplyRetrieval(nn.Module):
    def forward(self, prompt: Tensor, sparse: Tensor, frames: Tensor) -> Tensor:
        return prompt * upsample_nearest(sparse, frames, prompt.shape[1])


class InterpolationRetrieval(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length

    def forward(self, prompt: None, sparse: Tensor, frames: Tensor) -> Tensor:
        return upsample_linear(sparse, frames, self.length)


class MlpRetrieval(nn.Module):
    """A three-layer MLP on flattened features. The paper gives no hidden size, so it is d."""

    def __init__(self, stored_frames: int, length: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(),
            linear(stored_frames * width, width),
            nn.GELU(),
            linear(width, width),
            nn.GELU(),
            linear(width, length * width),
            nn.Unflatten(1, (length, width)),
        )

    def forward(self, prompt: None, sparse: Tensor, frames: Tensor) -> Tensor:
        dense: Tensor = self.layers(sparse)
        return dense
