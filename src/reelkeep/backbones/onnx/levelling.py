"""Preparing an encoder's linear layers for 8 bits, without changing its float32 results.

ONNX Runtime's quantiser gives all of a product's input one scale, and transformers have channels
and tokens that are far larger than the rest. A LayerNorm's output has outlying channels, and an
activation's or attention's output has outlying tokens.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

FEWEST_TOKENS = 16  # Fewer tokens say too little about each channel's spread.


class Product(nn.Module):
    """A linear layer that is exported as one MatMul with its weight, and then the bias."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = nn.Parameter(linear.weight.T, requires_grad=False)
        self.bias = linear(torch.zeros(linear.in_features))

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.add(tokens @ self.weight, self.bias)


class TokenLevelledProduct(Product):
    """Scales each token to the same largest value, and back afterwards."""

    def forward(self, tokens: Tensor) -> Tensor:
        # Two reductions and a product are quicker than absolute values and a division.
        scales = tokens.amax(-1, keepdim=True).maximum(-tokens.amin(-1, keepdim=True)) + 1e-12
        return torch.add((tokens * (1 / scales)) @ self.weight * scales, self.bias)


@torch.no_grad()
def level(encoder: nn.Module, clip: Tensor) -> dict[str, Tensor]:
    """Level the layers that see many tokens of `clip`, and return their weights by name.

    This changes the encoder's results if a LayerNorm feeds both linear layers and something else.
    """
    names = {layer: name for name, layer in encoder.named_modules()}
    weights = {}
    for (norm, spread, mean), layers in _inputs_of_linear_layers(encoder, clip):
        if norm:
            _level_channels(norm, layers, spread, mean)
        for layer in layers:
            product = Product(layer) if norm else TokenLevelledProduct(layer)
            parent, _, own = names[layer].rpartition(".")
            setattr(encoder.get_submodule(parent), own, product)
            weights[f"{names[layer]}.weight"] = product.weight.data
    return weights


Input = tuple[nn.Module | None, Tensor, Tensor]  # Its LayerNorm, if any, and its spread and mean.


def _inputs_of_linear_layers(
    encoder: nn.Module, clip: Tensor
) -> list[tuple[Input, list[nn.Linear]]]:
    inputs: dict[nn.Module, Input] = {}
    readers: dict[nn.Module, list[nn.Linear]] = defaultdict(list)
    latest: dict[int, tuple[nn.Module, Tensor]] = {}  # The tensor is held, so its id is not reused.

    def observe(layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.LayerNorm):
            latest.clear()
            latest[id(output)] = layer, output
        elif isinstance(layer, nn.Linear) and len(rows := given[0].flatten(0, -2)) >= FEWEST_TOKENS:
            norm, _ = latest.get(id(given[0]), (None, None))
            spread, mean = (each.half().float() for each in torch.std_mean(rows, 0))
            inputs[norm or layer] = norm, spread, mean  # Rounded, to be alike on any CPU.
            readers[norm or layer].append(layer)

    hooks = [layer.register_forward_hook(observe) for layer in encoder.modules()]
    encoder(clip)
    for hook in hooks:
        hook.remove()
    return [(inputs[key], layers) for key, layers in readers.items()]


def _level_channels(norm: nn.Module, layers: list[nn.Linear], spread: Tensor, mean: Tensor) -> None:
    """Centre the LayerNorm's channels, and share their spread with the layers' weights."""
    sizes = torch.cat([layer.weight for layer in layers]).norm(dim=0)
    scale = (_floored(spread) / _floored(sizes)).sqrt()
    norm.get_parameter("weight").div_(scale)
    norm.get_parameter("bias").sub_(mean).div_(scale)
    for layer in layers:
        layer.bias = nn.Parameter(layer(mean), requires_grad=False)
        layer.weight.mul_(scale)


def _floored(sizes: Tensor) -> Tensor:
    """Keep a dead channel from getting an extreme scale."""
    return sizes.clamp(min=0.01 * float(sizes.mean()) + 1e-12)
