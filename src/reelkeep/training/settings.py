"""The settings of the training loop."""

from pydantic import Field

from reelkeep.core.settings import Settings


class TrainingSettings(Settings):
    epochs: int = Field(default=10, ge=1)
    batch_size: int = Field(default=24, ge=1)
    learning_rate: float = Field(default=2e-4, gt=0)
    # If not 0, the peak rate is learning_rate x batch_size / reference_batch.
    reference_batch: int = Field(default=0, ge=0)
    warmup_epochs: int = Field(default=2, ge=0)
    weight_decay: float = Field(default=0.05, ge=0)
    # An epoch has at least this many steps: a small task is passed over several times in each.
    epoch_steps: int = Field(default=6, ge=1)
    # The same for fewer clips than one batch, which at one step an epoch may not be learned at all.
    tiny_epoch_steps: int = Field(default=6, ge=1)

    @property
    def peak_rate(self) -> float:
        scale = self.batch_size / self.reference_batch if self.reference_batch else 1
        return self.learning_rate * scale
