"""A backbone's weights as plain arrays, in one form for all families.

They are float64, so that what is folded into them rounds to the same float32 on every machine.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.backbones.encoder import PretrainedEncoder
from reelkeep.core.arrays import Floats


@dataclass(frozen=True)
class Linear:
    weight: Floats  # (inputs, outputs)
    bias: Floats


@dataclass(frozen=True)
class Norm:
    gain: Floats
    bias: Floats
    epsilon: float


@dataclass(frozen=True)
class Patches:
    """`weight` takes a patch's (row, column, colour) values, normalised.

    `offsets` is what each token is for an input of zeros: positions, bias and any class token.
    """

    side: int
    across: int
    weight: Floats
    offsets: Floats

    @property
    def class_tokens(self) -> int:
        return len(self.offsets) - self.across**2


def array(tensor: Tensor) -> Floats:
    return tensor.detach().double().numpy()


def read_norm(module: Any) -> Norm:
    return Norm(array(module.weight), array(module.bias), module.eps)


def side_by_side(*modules: nn.Linear) -> Linear:
    """Layers that share an input, as one."""
    biases = [np.zeros(m.out_features) if m.bias is None else array(m.bias) for m in modules]
    return Linear(np.hstack([array(module.weight).T for module in modules]), np.hstack(biases))


def read_inner(module: Any) -> Linear:
    """All linear layers of an MLP but the last. A gated one has its gate first."""
    return side_by_side(*_linears(module)[:-1])


def read_outer(module: Any) -> Linear:
    """The last linear layer of a branch, with DINOv2's layer scale folded in."""
    last = side_by_side(_linears(module)[-1])
    scales = (array(each) for name, each in module.named_parameters() if name.endswith("lambda1"))
    scale = next(scales, 1.0)
    return Linear(last.weight * scale, last.bias * scale)


def read_patches(encoder: PretrainedEncoder, size: int) -> Patches:
    (convolution,) = (each for each in encoder.model.modules() if isinstance(each, nn.Conv2d))
    weight = array(convolution.weight.permute(2, 3, 1, 0).flatten(0, 2))
    offsets = array(encoder.parts.embed(torch.zeros(1, 3, size, size))[0])
    side = convolution.kernel_size[0]
    return Patches(side, size // side, weight, offsets)


def _linears(module: nn.Module) -> list[nn.Linear]:
    return [each for each in module.modules() if isinstance(each, nn.Linear)]
