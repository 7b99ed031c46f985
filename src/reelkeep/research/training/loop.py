"""The one training loop, which accumulates gradients over micro-batches and ranks."""

import inspect
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from reelkeep.core.arrays import Ints, in_chunks
from reelkeep.core.errors import TrainingError
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import rank, rank_count
from reelkeep.encoders.encoder import half_type
from reelkeep.research.training.randomness import reseeded
from reelkeep.research.training.resume import Checkpoints, Resumable
from reelkeep.research.training.settings import TrainingSettings

log = logging.getLogger(__name__)

LossOf = Callable[[Ints, np.random.Generator], Tensor]
FIRST_SCALE = 4096
SYNC_BUFFERS = "forward_sync_buffers", "broadcast_buffers"  # In newer and in older torch.


class LongStage(NamedTuple):
    """Options that make a stage save a checkpoint per epoch, and share its work among ranks.

    With `clips_at_once`, its loss must be a mean over clips, and each batch is split into
    micro-batches of that size. Each update of the weights is made inside `around_update`.
    """

    checkpoints: Checkpoints
    clips_at_once: int | None = None
    rate_name: str = "learning_rate"
    around_update: Callable[[], AbstractContextManager[object]] = nullcontext


def train(
    modules: Sequence[nn.Module],
    loss_of: LossOf,
    *,
    clips: int,
    epochs: int,
    settings: TrainingSettings,
    random: np.random.Generator,
    progress: Progress,
    description: str,
    rate_factors: Mapping[nn.Module, float] = {},
    long: LongStage | None = None,
) -> None:
    """Train `modules` with a new optimiser. `loss_of` takes a batch of indices below `clips`.

    `rate_factors` multiply some modules' learning rates.
    """
    together = nn.ModuleList(modules).train()
    optimiser = _optimiser(together, settings, rate_factors)
    batches = math.ceil(clips / settings.batch_size)
    epoch_steps = max(batches, settings.epoch_steps)
    if clips < settings.batch_size:
        epoch_steps = max(epoch_steps, settings.tiny_epoch_steps)
    losses: list[float] = []
    if long:
        epoch_steps += -epoch_steps % batches  # A saved epoch must end after a whole data pass.
        accumulator = Accumulator(together, loss_of, long.clips_at_once)
        resumable = Resumable(long.checkpoints, description, together, optimiser, random)
        if losses := resumable.restore():
            log.info("%s: resuming after epoch %d.", description, len(losses))
    device = next(together.parameters()).device
    steps = epochs * epoch_steps
    # Make the batches equal in size: a last one of a clip or two would give a noisy step.
    stream = (
        batch for _ in count() for batch in np.array_split(random.permutation(clips), batches)
    )
    left = steps - len(losses) * epoch_steps
    with torch.enable_grad(), progress.stage(description, left) as advance:
        for epoch in range(len(losses), epochs):
            total = torch.zeros((), device=device)
            for step in range(epoch * epoch_steps, (epoch + 1) * epoch_steps):
                for group in optimiser.param_groups:
                    group["lr"] = group["factor"] * settings.rate(step, epoch_steps, steps)
                if long:
                    total += accumulator.backward(next(stream), random)
                else:
                    loss_of(next(stream), random).backward()
                if settings.gradient_norm:
                    nn.utils.clip_grad_norm_(together.parameters(), settings.gradient_norm)
                with long.around_update() if long else nullcontext():
                    optimiser.step()
                optimiser.zero_grad()
                advance()
            if not torch.stack([p.detach().sum() for p in together.parameters()]).isfinite().all():
                raise TrainingError(
                    f"training diverged in epoch {epoch + 1}, so nothing was learned.",
                    f"Set a {(long.rate_name if long else 'learning_rate')} below "
                    f"{settings.learning_rate:g}.",
                    input=description,
                )
            if long:
                losses.append(float(total) / epoch_steps)
                resumable.save(losses)
    if losses:
        ends = description, losses[0], losses[-1]
        log.info("%s: loss %.3f in the first epoch, %.3f in the last.", *ends)
    together.eval()


class Accumulator:
    """Accumulates the gradients of a mean loss over ranks, in micro-batches of `at_once` clips.

    The update is that of the whole batch. Pass None for a loss that couples the clips of a batch:
    every rank then computes the whole batch.
    """

    def __init__(self, trained: nn.Module, loss_of: LossOf, at_once: int | None) -> None:
        self._loss_of, self._at_once = loss_of, at_once
        self._device = next(trained.parameters()).device
        self._loss = _Loss(trained)
        # Loss scaling: small gradients underflow in float16, though not in bfloat16.
        self._scale = FIRST_SCALE if half_type(self._device) is torch.float16 else 1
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


class _Loss(nn.Module):
    def __init__(self, trained: nn.Module) -> None:
        super().__init__()
        self.trained = trained

    def forward(self, compute: Callable[[], Tensor]) -> Tensor:
        return compute()

    def nothing(self) -> Tensor:
        """Return a zero that depends on every parameter, so that all of them get a gradient."""
        return 0 * torch.stack([p.sum() for p in self.parameters() if p.requires_grad]).sum()


def _optimiser(
    module: nn.Module, settings: TrainingSettings, rate_factors: Mapping[nn.Module, float]
) -> torch.optim.Optimizer:
    factors = {each: factor for own, factor in rate_factors.items() for each in own.parameters()}
    kinds: dict[tuple[bool, float], list[nn.Parameter]] = defaultdict(list)
    for name, parameter in module.named_parameters():
        plain = parameter.ndim <= 1 or "positions" in name
        kinds[plain, factors.get(parameter, 1.0)].append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": own, "weight_decay": 0.0 if plain else settings.weight_decay, "factor": factor}
        for (plain, factor), own in sorted(kinds.items(), key=itemgetter(0))
    ]
    if settings.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=settings.momentum)
    return torch.optim.AdamW(groups, fused=True)
