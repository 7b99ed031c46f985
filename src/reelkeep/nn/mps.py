"""Doing on the CPU what torch cannot do on Apple's GPUs."""

from torch import Tensor


def off_mps(tensor: Tensor) -> Tensor:
    """Move a tensor from MPS to the CPU, with its gradient. On any other device it stays."""
    return tensor.cpu() if tensor.is_mps else tensor
