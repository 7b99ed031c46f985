"""Preparing an encoder's linear layers for 8 bits, without changing its float32 results.

ONNX Runtime gives all of a product's input one scale, and transformers have channels and tokens
that are far larger than the rest. A LayerNorm's output has outlying channels, and an activation's
or attention's output has outlying tokens.

Only one layer's weight is in memory at a time. transformers maps a checkpoint into memory as a
whole, so a weight that has been read through it stays until the model goes. A weight that is read
from the file by itself goes after its use.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.functional import linear

from reelkeep.encoders.checkpoint import Checkpoint

ReadWeight = Callable[[], Tensor]

FEWEST_TOKENS = 16  # Fewer tokens say too little about each channel's spread.
MOST_VALUES_HELD = 2**16  # Well above the size up to which an export folds a weight's values.


@dataclass(frozen=True)
class StreamedCheckpoint(Checkpoint):
    """Notes the file and key of each layer's weight in the models that it loads."""

    _places: dict[nn.Module, tuple[Path, str]] = field(default_factory=dict)

    def load(self, class_name: str, **options: Any) -> Any:
        model = super().load(class_name, **options)
        layers = {f"{name}.weight": layer for name, layer in model.named_modules()}
        for file in self.safetensors_files():
            with safe_open(file, "pt") as stored:
                self._places.update(
                    {layers[key]: (file, key) for key in layers.keys() & stored.keys()}
                )
        return model

    def reader(self, layer: nn.Linear) -> ReadWeight:
        """A weight that no safetensors file has under its name is the one that was loaded."""
        if layer in self._places:
            return partial(_read, *self._places[layer])
        loaded = layer.weight.data
        return lambda: loaded


@contextmanager
def streamed(readers: Mapping[Any, ReadWeight], layer_done: Callable[[], None]) -> Iterator[None]:
    """Give each of these layers the weight from its reader for as long as it runs."""
    resting = {layer: layer.weight.data for layer in readers}

    def read(layer: Any, *_: object) -> None:
        layer.weight.data = readers[layer]()

    def release(layer: Any, *_: object) -> None:
        layer.weight.data = resting[layer]
        layer_done()

    with ExitStack() as hooks:
        for layer in readers:
            hooks.enter_context(layer.register_forward_pre_hook(read))
            hooks.enter_context(layer.register_forward_hook(release))
        yield


class Input(NamedTuple):
    """What some linear layers read: the LayerNorm that gives it, if any, and its statistics."""

    norm: nn.Module | None
    spread: Tensor
    mean: Tensor
    layers: list[nn.Linear]


class Product(nn.Module):
    """A linear layer that is exported as one MatMul with its weight, and then the bias.

    An export does not read a large weight, so that is left unlevelled and on disk. To run, such a
    layer must be `streamed`.
    """

    def __init__(self, layer: nn.Linear, read: ReadWeight, scale: Tensor | None) -> None:
        super().__init__()
        self._read, self._scale = read, scale
        weight = self.read_weight() if layer.weight.numel() <= MOST_VALUES_HELD else layer.weight.T
        self.weight = nn.Parameter(weight, requires_grad=False)
        self.bias = torch.zeros(layer.out_features) + (0 if layer.bias is None else layer.bias)

    def read_weight(self) -> Tensor:
        """Return the levelled weight (inputs, outputs)."""
        return (self._read() if self._scale is None else self._read() * self._scale).T

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.add(tokens @ self.weight, self.bias)


class TokenLevelledProduct(Product):
    """Scales each token to the same largest value, and back afterwards."""

    def forward(self, tokens: Tensor) -> Tensor:
        # Two reductions and a product are quicker than absolute values and a division.
        scales = tokens.amax(-1, keepdim=True).maximum(-tokens.amin(-1, keepdim=True)) + 1e-12
        return torch.add((tokens * (1 / scales)) @ self.weight * scales, self.bias)


@torch.no_grad()
def observe(encoder: nn.Module, clip: Tensor) -> tuple[Tensor, list[Input]]:
    """Return the clip's streams, and the inputs of the linear layers that see many tokens."""
    inputs: dict[nn.Module, tuple[nn.Module | None, Tensor, Tensor]] = {}
    readers: dict[nn.Module, list[nn.Linear]] = defaultdict(list)
    latest: dict[int, tuple[nn.Module, Tensor]] = {}  # The tensor is held, so its id is not reused.

    def measure(layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.LayerNorm):
            latest.clear()
            latest[id(output)] = layer, output
        elif isinstance(layer, nn.Linear) and len(rows := given[0].flatten(0, -2)) >= FEWEST_TOKENS:
            norm, _ = latest.get(id(given[0]), (None, None))
            spread, mean = (each.half().float() for each in torch.std_mean(rows, 0))
            inputs[norm or layer] = norm, spread, mean  # Rounded, to be alike on any CPU.
            readers[norm or layer].append(layer)

    with ExitStack() as hooks:
        for layer in encoder.modules():
            hooks.enter_context(layer.register_forward_hook(measure))
        streams = torch.cat(encoder(clip))
    return streams, [Input(*inputs[key], layers) for key, layers in readers.items()]


@torch.no_grad()
def level(
    encoder: nn.Module, inputs: list[Input], weights: Mapping[nn.Linear, ReadWeight]
) -> dict[str, Product]:
    """Replace the layers that read these inputs by levelled products, and return those by name.

    This changes the encoder's results if a LayerNorm feeds both linear layers and something else.
    """
    names = {layer: name for name, layer in encoder.named_modules()}
    products = {}
    for norm, spread, mean, layers in inputs:
        kind, scale = TokenLevelledProduct if norm is None else Product, None
        if norm:
            scale = _level_channels(norm, {each: weights[each]() for each in layers}, spread, mean)
        for layer in layers:
            products[names[layer]] = product = kind(layer, weights[layer], scale)
            parent, _, own = names[layer].rpartition(".")
            setattr(encoder.get_submodule(parent), own, product)
    return products


def _read(file: Path, key: str) -> Tensor:
    with safe_open(file, "pt") as stored:
        weight: Tensor = stored.get_tensor(key)
    return weight.float()


def _level_channels(
    norm: nn.Module, weights: Mapping[nn.Linear, Tensor], spread: Tensor, mean: Tensor
) -> Tensor:
    """Centre the LayerNorm's channels, and return the share of their spread for the weights."""
    sizes = torch.cat(list(weights.values())).norm(dim=0)
    scale = (_floored(spread) / _floored(sizes)).sqrt()
    norm.get_parameter("weight").div_(scale)
    norm.get_parameter("bias").sub_(mean).div_(scale)
    for layer, weight in weights.items():
        layer.bias = nn.Parameter(linear(mean, weight, layer.bias), requires_grad=False)
    return scale


def _floored(sizes: Tensor) -> Tensor:
    """Keep a dead channel from getting an extreme scale."""
    return sizes.clamp(min=0.01 * float(sizes.mean()) + 1e-12)
