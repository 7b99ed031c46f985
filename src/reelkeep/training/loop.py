"""The one training loop."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from reelkeep.core.errors import TrainingError
from reelkeep.core.progress import Progress
from reelkeep.training.accumulate import Accumulator, LossOf
from reelkeep.training.resume import Checkpoints, Resumable
from reelkeep.training.settings import TrainingSettings

log = logging.getLogger(__name__)


class LongStage(NamedTuple):
    """Options that make a stage save a checkpoint per epoch, and share its work among ranks.

    With `clips_at_once`, its loss must be a mean over clips, and each batch is split into
    micro-batches of that size. `rate_factors` multiply some modules' learning rates, and each
    update of the weights is made inside `around_update`.
    """

    checkpoints: Checkpoints
    clips_at_once: int | None = None
    rate_name: str = "learning_rate"
    rate_factors: Mapping[nn.Module, float] = {}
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
    long: LongStage | None = None,
) -> None:
    """Train `modules` with a new optimiser. `loss_of` takes a batch of indices below `clips`."""
    together = nn.ModuleList(modules).train()
    optimiser = _optimiser(together, settings, long.rate_factors if long else {})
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
                    f"{description}: training diverged in epoch {epoch + 1}, so nothing was "
                    f"learned. Set a {long.rate_name if long else 'learning_rate'} below "
                    f"{settings.learning_rate:g}."
                )
            if long:
                losses.append(float(total) / epoch_steps)
                resumable.save(losses)
    if losses:
        ends = description, losses[0], losses[-1]
        log.info("%s: loss %.3f in the first epoch, %.3f in the last.", *ends)
    together.eval()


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
