"""The one training loop: AdamW, linear warm-up, cosine decay."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.core.arrays import Ints
from reelkeep.core.errors import TrainingError
from reelkeep.core.progress import Progress
from reelkeep.training.settings import TrainingSettings


def train(
    modules: Sequence[nn.Module],
    loss_of: Callable[[Ints], Tensor],
    *,
    clips: int,
    epochs: int,
    settings: TrainingSettings,
    random: np.random.Generator,
    progress: Progress,
    description: str,
) -> None:
    """Train `modules` with a new optimiser. `loss_of` takes a batch of indices below `clips`."""
    together = nn.ModuleList(modules).train()
    optimiser = _optimiser(together, settings)
    batches = math.ceil(clips / settings.batch_size)
    epoch_steps = max(batches, settings.epoch_steps)
    if clips < settings.batch_size:
        epoch_steps = max(epoch_steps, settings.tiny_epoch_steps)
    steps = epochs * epoch_steps
    warmup = min(settings.warmup_epochs * epoch_steps, steps // 2)
    # Batches of equal size: a last one of a clip or two would take a noisy full step.
    stream = (
        batch for _ in count() for batch in np.array_split(random.permutation(clips), batches)
    )
    with torch.enable_grad(), progress.stage(description, steps) as advance:
        for epoch in range(epochs):
            for step in range(epoch * epoch_steps, (epoch + 1) * epoch_steps):
                for group in optimiser.param_groups:
                    group["lr"] = settings.peak_rate * _schedule(step, warmup, steps)
                loss_of(next(stream)).backward()
                optimiser.step()
                optimiser.zero_grad()
                advance()
            if not torch.stack([p.detach().sum() for p in together.parameters()]).isfinite().all():
                raise TrainingError(
                    f"{description}: training diverged in epoch {epoch + 1}, so nothing was "
                    f"learned. Set a learning_rate below {settings.learning_rate:g}."
                )
    together.eval()


def _optimiser(module: nn.Module, settings: TrainingSettings) -> torch.optim.Optimizer:
    decayed: list[nn.Parameter] = []
    plain: list[nn.Parameter] = []
    for name, parameter in module.named_parameters():
        (decayed if parameter.ndim > 1 and "positions" not in name else plain).append(parameter)
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": plain, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)


def _schedule(step: int, warmup: int, steps: int) -> float:
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
