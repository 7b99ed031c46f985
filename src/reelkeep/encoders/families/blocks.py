"""A backbone's transformer blocks, taken apart so that something can be put between the parts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from reelkeep.core.errors import BackboneError

Layer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Block:
    """One pre-norm block. Its parts are the loaded model's own modules, not copies."""

    heads: int
    attention_norm: Layer
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    output: Layer
    mlp_norm: Layer
    mlp: Layer

    def __call__(self, tokens: Tensor, prefix: Tensor | None = None) -> Tensor:
        tokens = tokens + self.attend(self.attention_norm(tokens), prefix)
        return tokens + self.mlp(self.mlp_norm(tokens))

    def attend(self, normed: Tensor, prefix: Tensor | None = None) -> Tensor:
        """Self-attention. `prefix` (batch, 2, length, width) holds further keys and values."""
        keys, values = self.key(normed), self.value(normed)
        if prefix is not None:
            keys = torch.cat([prefix[:, 0].to(keys.dtype), keys], 1)
            values = torch.cat([prefix[:, 1].to(keys.dtype), values], 1)
        by_head = (
            each.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for each in (self.query(normed), keys, values)
        )
        return self.output(scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2))


@dataclass(frozen=True)
class Parts:
    """A vision transformer's steps. `embed` gives tokens with their positions added.

    Without `pooling` over all tokens, the first token is a class token and is the feature.
    """

    embed: Layer
    blocks: list[Block]
    last_norm: Layer
    first_norm: Layer = field(default_factory=nn.Identity)
    pooling: Layer | None = None


def part(module: nn.Module, *paths: str) -> Any:
    """The submodule at the first of `paths` that exists: transformers 5 has moved some."""
    for path in paths:
        try:
            return attrgetter(path)(module)
        except AttributeError:
            continue
    raise BackboneError(
        f"transformers {version('transformers')} builds {type(module).__name__} without "
        f"{paths[0]}, which reelkeep needs to work inside it.",
        "Upgrade reelkeep.",
    )


def clip_blocks(tower: Any) -> list[Block]:
    """Take apart the blocks of CLIP or SigLIP, which name their parts alike."""
    names = ["layer_norm1", *(f"self_attn.{name}_proj" for name in ("q", "k", "v", "out"))]
    heads, names = tower.config.num_attention_heads, [*names, "layer_norm2", "mlp"]
    layers = part(tower, "encoder.layers")
    return [Block(heads, *(part(layer, name) for name in names)) for layer in layers]


def vit_projections(layer: nn.Module) -> tuple[nn.Linear, nn.Linear, nn.Linear, nn.Linear]:
    """Query, key, value and output. ViT and DINOv2 name them alike."""
    return (
        part(layer, "attention.q_proj", "attention.attention.query"),
        part(layer, "attention.k_proj", "attention.attention.key"),
        part(layer, "attention.v_proj", "attention.attention.value"),
        part(layer, "attention.o_proj", "attention.output.dense"),
    )


SLOPE, CUBIC = math.sqrt(8 / math.pi), 0.044715
VALUES_PER_THREAD = 2**16


class TanhGelu(nn.Module):
    """The same function through a sigmoid, which torch computes sooner on a CPU than a tanh.

    It overwrites its input, in pieces that stay in the core's cache.
    """

    def forward(self, x: Tensor) -> Tensor:
        usual = x.requires_grad or torch.compiler.is_compiling() or not x.is_contiguous()
        if usual or x.device.type != "cpu" or x.dtype != torch.float32:
            return gelu(x, approximate="tanh")
        slope = x.new_tensor(SLOPE)
        for piece in x.view(-1).split(VALUES_PER_THREAD * torch.get_num_threads()):
            piece.mul_(slope.addcmul(piece, piece, value=CUBIC * SLOPE).mul_(piece).sigmoid_())
        return x
