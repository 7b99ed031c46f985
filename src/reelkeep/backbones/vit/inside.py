"""The one way to run a frozen encoder with something put inside it."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from reelkeep.backbones.encoder import Encoder, PretrainedEncoder
from reelkeep.backbones.vit.adapter import Adapter
from reelkeep.core.arrays import Arrays

# Tokens x width x layers whose activations are kept for the backward pass: four clips of eight
# frames in a ViT-B/16, with room for prompts. Past it, each block is computed again instead.
KEPT_VALUES = 4 * 8 * 240 * 768 * 12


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


def _for_each_frame(values: Tensor, frames: int) -> Tensor:
    return values[:, None].expand(-1, frames, *values.shape[1:]).flatten(0, 1)
