"""A quicker form of the GELU that SigLIP uses."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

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
