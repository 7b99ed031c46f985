"""The settings of the training loop."""

import math
from typing import Literal

from pydantic import Field

from reelkeep.core.settings import Settings

# The schedule `steps` divides the rate by ten after each of these shares of a stage.
DROPS = 0.4, 0.6


class TrainingSettings(Settings):
    epochs: int = Field(default=10, ge=1)
    batch_size: int = Field(default=24, ge=1)
    learning_rate: float = Field(default=2e-4, gt=0)
    optimiser: Literal["adamw", "sgd"] = "adamw"
    momentum: float = Field(default=0.0, ge=0, lt=1)  # Only `sgd` has it.
    schedule: Literal["cosine", "constant", "steps"] = "cosine"
    # If not 0, a longer gradient is scaled down to this norm.
    gradient_norm: float = Field(default=0.0, ge=0)
    # If not 0, the peak rate is learning_rate x batch_size / reference_batch.
    reference_batch: int = Field(default=0, ge=0)
    warmup_epochs: int = Field(default=2, ge=0)
    weight_decay: float = Field(default=0.05, ge=0)
    # An epoch has at least this many steps: a small task is passed over several times in each.
    epoch_steps: int = Field(default=6, ge=1)
    # The same minimum for a task smaller than one batch, which one step per epoch may not learn.
    tiny_epoch_steps: int = Field(default=6, ge=1)

    @property
    def peak_rate(self) -> float:
        scale = self.batch_size / self.reference_batch if self.reference_batch else 1
        return self.learning_rate * scale

    def rate(self, step: int, epoch_steps: int, steps: int) -> float:
        """Return a step's learning rate. Its linear warm-up takes at most half of the steps."""
        warmup = min(self.warmup_epochs * epoch_steps, steps // 2)
        if step < warmup:
            return self.peak_rate * ((step + 1) / warmup)
        if self.schedule == "constant":
            return self.peak_rate
        if self.schedule == "steps":
            return self.peak_rate * 0.1 ** sum(step >= share * steps for share in DROPS)
        return self.peak_rate * ((1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2)
