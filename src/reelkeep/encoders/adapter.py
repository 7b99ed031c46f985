"""Running a frozen encoder with something inside it: prompts, or the AIM adapter (Yang et al.)."""

from collections.abc import Callable
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from reelkeep.core.arrays import Arrays
from reelkeep.encoders.encoder import Encoder, PretrainedEncoder
from reelkeep.encoders.families.blocks import Block

MLP_SCALE = 0.5

# Tokens x width x layers whose activations are kept for the backward pass: four clips of eight
# frames in a ViT-B/16, with room for prompts. Past it, each block is computed again instead.
KEPT_VALUES = 4 * 8 * 240 * 768 * 12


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


def encode_with(
    encoder: PretrainedEncoder,
    clips: Tensor,
    *,
    prompts: Tensor | None = None,
    prefixes: Tensor | None = None,
    adapter: Adapter | None = None,
) -> Tensor:
    """uint8 (clips, frames, size, size, 3) -> features (clips, frames, width).

    `prompts` (clips, length, width) go in front of each frame's tokens, after positions are added.
    The feature is then the mean of their outputs; a backbone that pools by attention pools over
    them and the patches. `prefixes` (clips, layers, 2, length, width) are further keys and values
    in the first layers.
    """
    parts, frames = encoder.parts, clips.shape[1]
    tokens = parts.embed(encoder.normalise(clips.flatten(0, 1)))  # (clips x frames, places, width)
    if adapter is not None:
        tokens = tokens + adapter.time_positions.repeat(len(clips), 1)[:, None]
    if prompts is not None:
        tokens = torch.cat([_for_each_frame(prompts, frames), tokens], 1)
    tokens = parts.first_norm(tokens)

    recompute = torch.is_grad_enabled() and tokens.numel() * len(parts.blocks) > KEPT_VALUES
    for number, block in enumerate(parts.blocks):
        step: Callable[[Tensor], Tensor] = block
        if adapter is not None:
            step = partial(adapter.blocks[number], block, frames=frames)
        elif prefixes is not None and number < prefixes.shape[1]:
            step = partial(block, prefix=_for_each_frame(prefixes[:, number], frames))
        tokens = checkpoint(step, tokens, use_reentrant=False) if recompute else step(tokens)

    if parts.pooling:
        features = parts.pooling(parts.last_norm(tokens))
    else:
        features = parts.last_norm(tokens[:, : 1 if prompts is None else prompts.shape[1]]).mean(1)
    return features.float().reshape(len(clips), frames, -1)


class AdaptedEncoder(Encoder):
    """An image encoder with a frozen adapter, which lets a clip's frames see each other."""

    def __init__(self, encoder: PretrainedEncoder, weights: Arrays) -> None:
        super().__init__()
        self.encoder, self.adapter = encoder, Adapter.from_arrays(weights).to(encoder.device)
        assert encoder.parts  # Taken apart now, since tracing for export must change nothing.

    def forward(self, clips: Tensor) -> list[Tensor]:
        return [encode_with(self.encoder, clips, adapter=self.adapter)]


def _swap(tokens: Tensor, group: int) -> Tensor:
    """(clips x group, other, width) -> (clips x other, group, width)."""
    return tokens.reshape(-1, group, *tokens.shape[1:]).transpose(1, 2).flatten(0, 1)


def _for_each_frame(values: Tensor, frames: int) -> Tensor:
    return values[:, None].expand(-1, frames, *values.shape[1:]).flatten(0, 1)
