"""Settings and presets of the methods that train a temporal encoder and a classifier."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from reelkeep.memory.selection import FrameChoice
from reelkeep.training.settings import TrainingSettings

# What reelkeep adds to the published method, turned off.
PUBLISHED = {
    "trend": 0.0,
    "skip": 0.0,
    "least_batches": 1,
    "anchor": False,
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


class HeadSettings(TrainingSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER, "authors": AUTHORS}

    temporal_layers: int = Field(default=1, ge=1, le=24, frozen=True)
    temporal_ffn: bool = Field(default=False, frozen=True)
    heads: int = Field(default=12, ge=1, le=256, frozen=True)
    trend: float = Field(default=0.0, ge=0, frozen=True)
    skip: float = Field(default=0.0, ge=0, frozen=True)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    drop_path: float = Field(default=0.0, ge=0, lt=1)


class RehearsalSettings(HeadSettings):
    exemplars: int = Field(default=10, ge=1)
    stored_frames: int = Field(default=2, ge=1, frozen=True)
    frame_choice: FrameChoice = "random"
    memory_bits: Literal[8, 32] = Field(default=32, frozen=True)
    # None: as many as `epochs`.
    rehearsal_epochs: int | None = Field(default=None, ge=0)
    rehearse_first_task: bool = True
