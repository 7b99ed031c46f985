"""Settings of iCaRL, BiC and UCIR."""

from pydantic import Field

from reelkeep.methods.settings.head import Budget, ExemplarSettings


class BaselineSettings(ExemplarSettings):
    temporal_consistency: bool = False
    smile: bool = Field(default=False, frozen=True)

    def budget(self, frames: int) -> Budget:
        """With `smile`, spend the same memory on more clips of one frame each, as SMILE does."""
        plain = super().budget(frames)
        return Budget(plain.exemplars * plain.stored_frames, 1) if self.smile else plain


class BicSettings(BaselineSettings):
    temperature: float = Field(default=2.0, gt=0)
    held_out: float = Field(default=0.1, gt=0, le=0.5)


class UcirSettings(BaselineSettings):
    distillation: float = Field(default=5.0, ge=0)
    margin: float = Field(default=0.5, ge=0)
    hard_negatives: int = Field(default=2, ge=1)
