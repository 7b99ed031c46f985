"""Evening out the channels that a LayerNorm gives, so that 8 bits serve them all.

A few channels are far larger than the rest whatever the picture, so drawn shapes find them, and
the converted encoder depends on nobody's footage.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.encoders.encoder import PretrainedEncoder
from reelkeep.encoders.families.blocks import Block
from reelkeep.encoders.onnx.graph import Linear, Norm

PICTURES, SHAPES = 4, 300


@dataclass(frozen=True)
class Channels:
    mean: Floats
    spread: Floats


def even_out(norm: Norm, linear: Linear, channels: Channels) -> tuple[Norm, Linear]:
    """The same function, with centred channels whose spread is shared with the weights."""
    scale = np.sqrt(_floored(channels.spread) / _floored(np.linalg.norm(linear.weight, axis=1)))
    return (
        Norm(norm.gain / scale, (norm.bias - channels.mean) / scale, norm.epsilon),
        Linear(linear.weight * scale[:, None], linear.bias + channels.mean @ linear.weight),
    )


def measure_blocks(encoder: PretrainedEncoder, size: int) -> Iterator[tuple[Channels, Channels]]:
    """Measure the inputs of each block's attention and MLP.

    Measured in float64 and then rounded, so that the number of threads leaves no trace.
    """
    parts = encoder.parts
    pictures = torch.from_numpy(np.stack([_picture(size, seed) for seed in range(PICTURES)]))
    tokens = encoder.normalise(pictures.double())
    tokens = _in_float64(parts.first_norm)(_in_float64(parts.embed)(tokens))
    for original in parts.blocks:
        block = Block(**{name: _in_float64(each) for name, each in vars(original).items()})
        for_attention = block.attention_norm(tokens)
        tokens = tokens + block.attend(for_attention)
        for_mlp = block.mlp_norm(tokens)
        tokens = tokens + block.mlp(for_mlp)
        yield _channels(for_attention), _channels(for_mlp)


def _in_float64(part: Any) -> Any:
    return deepcopy(part).double() if isinstance(part, nn.Module) else part


def _channels(tokens: Tensor) -> Channels:
    spread, mean = torch.std_mean(tokens, (0, 1))
    return Channels(mean.half().double().numpy(), spread.half().double().numpy())


def _floored(sizes: Floats) -> Floats:
    """A dead channel must not get an extreme scale."""
    return np.maximum(sizes, 0.01 * float(sizes.mean()) + 1e-12)


def _picture(size: int, seed: int) -> Pixels:
    """Ever smaller ellipses and boxes that hide each other, as things in a scene do."""
    random = np.random.RandomState(seed)  # Unlike a Generator's, its numbers never change.
    places = np.indices((size, size)).transpose(1, 2, 0) / size
    picture = np.full((size, size, 3), 128.0)
    for number in range(SHAPES):
        radii = random.uniform(0.3, 1.5, 2) / np.sqrt(1 + number * 4**seed / 8)
        distance = np.linalg.norm((places - random.rand(2)) / radii, (2, np.inf)[number % 2], -1)
        picture[distance < 0.5] = random.uniform(20, 230) + random.normal(0, 30, 3)
    picture += random.normal(0, 3, picture.shape)
    return picture.clip(0, 255).astype(np.uint8)


def drawn_clip(size: int, frames: int) -> Pixels:
    """Draw a clip in which the camera pans over a picture."""
    picture, shifts = _picture(2 * size, 1), np.linspace(0, size // 2, frames).astype(int)
    return np.stack([picture[at // 2 : at // 2 + size, at : at + size] for at in shifts])
