"""The AIM adapter (Yang et al., 2023), which lets a frozen image encoder see across frames."""

from typing import Self

import torch
from torch import Tensor, nn

from reelkeep.backbones.vit.blocks import Block
from reelkeep.core.arrays import Arrays

MLP_SCALE = 0.5


def bottleneck(width: int, inner: int) -> nn.Sequential:
    """Its output starts at zero, so a new adapter changes nothing."""
    up = nn.Linear(inner, width)
    nn.init.zeros_(up.weight)
    nn.init.zeros_(up.bias)
    return nn.Sequential(nn.Linear(width, inner), nn.GELU(), up)


class BlockAdapter(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.before_time = bottleneck(width, inner)
        self.after_time = bottleneck(width, inner)
        self.after_space = bottleneck(width, inner)
        self.beside_mlp = bottleneck(width, inner)

    def forward(self, block: Block, tokens: Tensor, frames: int) -> Tensor:
        """`tokens` is (clips x frames, places, width)."""
        places = tokens.shape[1]
        in_time = block.attention_norm(_swap(tokens, frames))  # (clips x places, frames, width)
        in_time = self.after_time(block.attend(in_time + self.before_time(in_time)))
        tokens = tokens + _swap(in_time, places)
        in_space = block.attend(block.attention_norm(tokens))
        tokens = tokens + in_space + self.after_space(in_space)
        normed = block.mlp_norm(tokens)
        adapted: Tensor = tokens + block.mlp(normed) + MLP_SCALE * self.beside_mlp(normed)
        return adapted


class Adapter(nn.Module):
    def __init__(self, width: int, inner: int, layers: int, frames: int) -> None:
        super().__init__()
        self.time_positions = nn.Parameter(torch.zeros(frames, width))
        self.blocks = nn.ModuleList(BlockAdapter(width, inner) for _ in range(layers))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """A frozen adapter."""
        frames, width = arrays["time_positions"].shape
        downs = [values for name, values in arrays.items() if name.endswith("beside_mlp.0.bias")]
        with torch.device("meta"):  # Draws nothing from the caller's generator.
            adapter = cls(width, len(downs[0]), len(downs), frames)
        adapter.load_state_dict({k: torch.tensor(v) for k, v in arrays.items()}, assign=True)
        return adapter.requires_grad_(False).eval()


def _swap(tokens: Tensor, group: int) -> Tensor:
    """(clips x group, other, width) -> (clips x other, group, width)."""
    return tokens.reshape(-1, group, *tokens.shape[1:]).transpose(1, 2).flatten(0, 1)
