"""Batch norm for batches that are split into micro-batches and among ranks."""

import torch
from torch import Tensor, distributed, nn
from torch.nn.functional import batch_norm

from reelkeep.core.ranks import rank_count

MOMENTUM = 0.1


class StepNorm(nn.Module):
    """Normalises each micro-batch by itself, and moves its running statistics once per step.

    They move towards those of the whole batch, so they do not depend on how it is split, and every
    rank has the same. Unless it `learns`, neither they nor the scale and the shift ever change.
    """

    running_mean: Tensor
    running_var: Tensor
    _sums: Tensor  # For each channel, this step's count, sum and sum of squares.

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.weight, self.bias, self._eps = norm.weight, norm.bias, norm.eps
        self.register_buffer("running_mean", norm.running_mean)
        self.register_buffer("running_var", norm.running_var)
        self.register_buffer("_sums", norm.weight.new_zeros(3, len(norm.weight)), persistent=False)

    @property
    def learns(self) -> bool:
        return self.weight.requires_grad

    def forward(self, maps: Tensor) -> Tensor:
        count, affine = maps.numel() // maps.shape[1], (self.weight, self.bias)
        if not (self.training and self.learns and count > 1):
            return batch_norm(maps, self.running_mean, self.running_var, *affine, eps=self._eps)
        mean, variance = torch.zeros_like(self.running_mean), torch.zeros_like(self.running_var)
        normed = batch_norm(maps, mean, variance, *affine, True, momentum=1, eps=self._eps)
        squares = (count - 1) * variance + count * mean.square()
        self._sums += torch.stack([torch.full_like(mean, count), count * mean, squares])
        return normed

    def end_step(self) -> None:
        if rank_count() > 1:
            distributed.all_reduce(self._sums)
        count, total, squares = self._sums
        mean, share = total / count.clamp(min=1), MOMENTUM * (count > 0)
        variance = (squares - total * mean).clamp(min=0) / (count - 1).clamp(min=1)
        self.running_mean.lerp_(mean, share)
        self.running_var.lerp_(variance, share)
        self._sums.zero_()
