"""Accumulating gradients over micro-batches and ranks. The update is that of the whole batch."""

import inspect
import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from reelkeep.backbones import device as devices
from reelkeep.core.arrays import Ints, in_chunks
from reelkeep.core.ranks import rank, rank_count
from reelkeep.training.randomness import reseeded

LossOf = Callable[[Ints, np.random.Generator], Tensor]
FIRST_SCALE = 4096
SYNC_BUFFERS = "forward_sync_buffers", "broadcast_buffers"  # In newer and in older torch.


class _Loss(nn.Module):
    def __init__(self, trained: nn.Module) -> None:
        super().__init__()
        self.trained = trained

    def forward(self, compute: Callable[[], Tensor]) -> Tensor:
        return compute()

    def nothing(self) -> Tensor:
        """Return a zero that depends on every parameter, so that all of them get a gradient."""
        return 0 * torch.stack([p.sum() for p in self.parameters() if p.requires_grad]).sum()


class Accumulator:
    """Accumulates the gradients of a mean loss over micro-batches of up to `at_once` clips.

    Pass None for a loss that couples the clips of a batch: every rank then computes the whole
    batch.
    """

    def __init__(self, trained: nn.Module, loss_of: LossOf, at_once: int | None) -> None:
        self._loss_of, self._at_once = loss_of, at_once
        self._device = next(trained.parameters()).device
        self._loss = _Loss(trained)
        # Loss scaling: small gradients underflow in float16, though not in bfloat16.
        self._scale = FIRST_SCALE if devices.half_type(self._device) is torch.float16 else 1
        self._parallel = None
        if rank_count() > 1:
            known = inspect.signature(DistributedDataParallel).parameters
            name = next(name for name in SYNC_BUFFERS if name in known)
            unsynced: dict[str, Any] = {name: False}
            self._parallel = DistributedDataParallel(self._loss, **unsynced)

    def backward(self, batch: Ints, random: np.random.Generator) -> Tensor:
        """Backpropagate a batch and return its loss.

        Each micro-batch has its own seed, whichever rank takes it.
        """
        # Equal sizes keep a batch norm from getting one clip that is left over.
        micro_batches = np.array_split(batch, math.ceil(len(batch) / (self._at_once or len(batch))))
        work = list(
            zip(micro_batches, random.integers(2**62, size=len(micro_batches)), strict=True)
        )
        while True:
            loss = self._backward(work, len(batch))
            if self._scale == 1:
                return loss
            gradients = [p.grad for p in self._loss.parameters() if p.grad is not None]
            if torch.stack([g.div_(self._scale).sum() for g in gradients]).isfinite().all():
                return loss
            # A short training has no step to spare, so repeat an overflowed one at a lower scale.
            self._scale //= 4
            self._loss.zero_grad()

    def _backward(self, work: list[tuple[Ints, int]], clips: int) -> Tensor:
        # DistributedDataParallel averages over ranks, but micro-batches must be summed.
        ranks = rank_count() if self._at_once else 1
        total = torch.zeros((), device=self._device)
        with self._parallel.no_sync() if self._parallel else nullcontext():
            for micro_batch, seed in work[rank() % ranks :: ranks]:
                compute = partial(self._loss_of, micro_batch, reseeded(seed, self._device))
                loss = (self._parallel or self._loss)(compute) * len(micro_batch) / clips * ranks
                (self._scale * loss).backward()
                total += loss.detach()
        if self._parallel:  # One all-reduce per step, which ranks without a micro-batch join too.
            self._parallel(self._loss.nothing).backward()
            distributed.all_reduce(total)
        return total / rank_count()


def in_micro_batches(
    encode: Callable[[Ints], Tensor], shape: tuple[int, ...], at_once: int, device: torch.device
) -> Tensor:
    """Run `encode` on rows 0 to shape[0] - 1, in micro-batches that are shared among ranks.

    Every rank gets the whole result, for a loss that needs the whole batch. Activations are not
    kept: the backward pass recomputes them, one micro-batch at a time.
    """
    micro_batches = in_chunks(np.arange(shape[0]), at_once)
    if torch.is_grad_enabled() and len(micro_batches) > rank_count():
        encode = partial(checkpoint, encode, use_reentrant=False)
    own = torch.cat(
        [
            encode(micro_batch)
            if number % rank_count() == rank()
            else torch.zeros(len(micro_batch), *shape[1:], device=device)
            for number, micro_batch in enumerate(micro_batches)
        ]
    )
    if rank_count() == 1:
        return own
    whole = own.detach().clone()
    distributed.all_reduce(whole)
    # The value is `whole`. The gradient reaches only this rank's micro-batches, and is scaled up
    # because DistributedDataParallel then averages over ranks.
    return whole + rank_count() * (own - own.detach())
