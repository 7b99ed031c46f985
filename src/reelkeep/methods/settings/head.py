"""Settings and presets of the methods that train a temporal encoder and a classifier."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.memory.accounting import exemplar_bytes, paper_bytes, paper_pixel_bytes
from reelkeep.methods.settings.base import MethodSettings, Needs, TaskSizes
from reelkeep.training.settings import TrainingSettings

# The published method's values, with reelkeep's additions turned off.
PUBLISHED = {
    "trend": 0.0,
    "mean_frame": False,
    "epoch_steps": 1,
    "centre": False,
    "statistics": False,
    "retrieval": "cross-attention",
    "retrieval_rank": 0,
    "memory_bits": 32,
    "exemplars": 10,
    "stored_frames": 1,
    "batch_size": 24,
    "learning_rate": 1e-3,
    "weight_decay": 0.05,
    "warmup_epochs": 5,
    "heads": 12,
    "dropout": 0.2,
    "drop_path": 0.2,
    "alpha": 1.0,
    "beta": 1.0,
}
PAPER = PUBLISHED | {
    "epochs": 50,
    "rehearsal_epochs": 30,
    "reference_batch": 0,
    "temporal_layers": 3,
    "temporal_ffn": True,
    "frame_choice": "uniform",
    "sparse_loss": False,
}
AUTHORS = PUBLISHED | {
    "epochs": 50,
    "rehearsal_epochs": 25,
    "reference_batch": 256,
    "temporal_layers": 1,
    "temporal_ffn": False,
    "frame_choice": "random",
    "sparse_loss": True,
}


class HeadSettings(TrainingSettings, MethodSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER, "authors": AUTHORS}

    temporal_layers: int = Field(default=1, ge=1, le=24, frozen=True)
    temporal_ffn: bool = Field(default=False, frozen=True)
    heads: int = Field(default=12, ge=1, le=256, frozen=True)
    temporal_attention: Literal["cross", "self"] = Field(default="cross", frozen=True)
    centre: bool = Field(default=True, frozen=True)
    trend: float = Field(default=0.3, ge=0, frozen=True)
    mean_frame: bool = Field(default=True, frozen=True)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    drop_path: float = Field(default=0.0, ge=0, lt=1)

    def least_working_bytes(self, shape: FeatureShape) -> int:
        # Each layer has four square matrices in float32, and saving them makes a copy.
        return 2 * self.temporal_layers * 4 * 4 * shape.width**2


class FinetuneSettings(HeadSettings):
    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        return Memory()


class JointSettings(HeadSettings):
    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        clips = sum(map(sum, tasks))
        paper = paper_bytes(clips * shape.frames, shape.width)
        return Memory(episodic=exemplar_bytes(clips, *shape), paper=paper)


class Budget(NamedTuple):
    exemplars: int
    stored_frames: int


class ExemplarSettings(HeadSettings):
    exemplars: int = Field(default=10, ge=1)
    stored_frames: int = Field(default=2, ge=1, frozen=True)
    frame_choice: Literal["uniform", "random", "attention"] = "random"
    # Literal alone would refuse the text "8" that --set gives.
    memory_bits: Annotated[
        Literal[8, 32], BeforeValidator(lambda bits: {"8": 8, "32": 32}.get(str(bits), bits))
    ] = Field(default=32, frozen=True)

    def budget(self, frames: int) -> Budget:
        """Return how many exemplars and steps are kept per class, for clips of `frames` steps."""
        return Budget(self.exemplars, min(self.stored_frames, frames))

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        slots, frames = self.budget(shape.frames)
        exemplars = sum(min(clips, slots) for task in tasks for clips in task)
        episodic = exemplar_bytes(exemplars, frames, shape.width, self.memory_bits)
        return Memory(episodic=episodic, paper=paper_bytes(exemplars * frames, shape.width))


class RehearsalSettings(ExemplarSettings):
    # None: twice `epochs`.
    rehearsal_epochs: int | None = Field(default=None, ge=0)
    rehearse_first_task: bool = True


class InterpolationSettings(RehearsalSettings):
    def needs(self) -> Needs:
        return Needs(frames=True)

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        slots, pictures = self.budget(shape.frames)
        exemplars = sum(min(clips, slots) for task in tasks for clips in task)
        episodic = exemplar_bytes(exemplars, *shape, self.memory_bits)
        return Memory(episodic=episodic, paper=paper_pixel_bytes(exemplars * pictures))
