"""Settings of the methods that train their backbone. The defaults are the published recipes."""

import sys
from typing import Literal

from pydantic import Field

from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape, Geometry
from reelkeep.model.classifier import MethodSettings, Needs, TaskSizes
from reelkeep.research.memory import paper_pixel_bytes
from reelkeep.research.settings.prompts import VideoSettings
from reelkeep.research.training.settings import TrainingSettings

BatchNorm = Literal["frozen", "first", "all"]
Schedule = Literal["cosine", "constant", "steps"]


class TrainedSettings(TrainingSettings, MethodSettings):
    """The defaults are TCD's."""

    epochs: int = Field(default=50, ge=1)
    batch_size: int = Field(default=32, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)
    classifier_factor: float = Field(default=5.0, gt=0)  # It multiplies the classifier's rate.
    optimiser: Literal["adamw", "sgd"] = "sgd"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    schedule: Schedule = "steps"
    gradient_norm: float = Field(default=20.0, ge=0)
    warmup_epochs: int = Field(default=0, ge=0)
    weight_decay: float = Field(default=5e-4, ge=0)
    epoch_steps: int = Field(default=1, ge=1)
    tiny_epoch_steps: int = Field(default=1, ge=1)
    dropout: float = Field(default=0.8, ge=0, lt=1)
    shift: bool = Field(default=True, frozen=True)
    last_relu: bool = Field(default=False, frozen=True)
    batch_norm: BatchNorm = "first"  # Which batch norms learn.
    # The clips that a learning batch norm sees together, and so the size of a micro-batch.
    norm_clips: int = Field(default=4, ge=1)
    mirror: bool = False

    def needs(self) -> Needs:
        return Needs(frames=True, trains_backbone=True)

    def planned_memory_in(self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        return Memory()


class TsnSettings(TrainedSettings):
    """The defaults are vCLIMB's."""

    batch_size: int = Field(default=50, ge=1)
    classifier_factor: float = Field(default=1.0, gt=0)
    schedule: Schedule = "constant"
    weight_decay: float = Field(default=1e-4, ge=0)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    shift: bool = Field(default=False, frozen=True)
    last_relu: bool = Field(default=True, frozen=True)
    batch_norm: BatchNorm = "all"


class StspSettings(TrainedSettings):
    classifier_factor: float = Field(default=1.0, gt=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    basis: int = Field(default=4, ge=1, le=64, frozen=True)
    within: float = Field(default=1.0, ge=0)
    between: float = Field(default=0.1, ge=0)
    # The null space is the weakest directions that together hold this share of the inputs' energy.
    null_share: float = Field(default=0.01, ge=0, le=1)

    def planned_memory_in(self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        covariances = 4 * sum(width**2 for width in sizes.patch_widths)
        return Memory(statistics=covariances, paper=covariances)


class ReplayingSettings(TrainedSettings, VideoSettings):
    exemplars: int | None = Field(default=5, ge=1)
    nearest_mean: bool = Field(default=True, frozen=True)  # Otherwise the classifier predicts.

    def needs(self) -> Needs:
        return Needs(frames=True, keeps_frames=True, trains_backbone=True)

    def statistics_bytes(self, sizes: Geometry, shape: FeatureShape) -> int:
        return 0

    def planned_memory_in(self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        frames, statistics = self.planned_frames(shape, tasks), self.statistics_bytes(sizes, shape)
        pictures = frames * sizes.side**2 * 3
        return Memory(pictures, statistics=statistics, paper=paper_pixel_bytes(frames))


class TsnIcarlSettings(TsnSettings, ReplayingSettings):
    exemplars: int | None = Field(default=20, ge=1)
    nearest_mean: bool = Field(default=True, frozen=True)
    temporal_consistency: bool = False
    smile: bool = Field(default=False, frozen=True)  # One random frame of every clip is stored.

    def share(self, classes: int) -> int:
        return sys.maxsize if self.smile else super().share(classes)

    def frames_kept(self, frames: int) -> int:
        return 1 if self.smile else super().frames_kept(frames)


class TsnBicSettings(TsnIcarlSettings):
    nearest_mean: bool = Field(default=False, frozen=True)
    temperature: float = Field(default=2.0, gt=0)
    held_out: float = Field(default=0.1, gt=0, le=0.5)


class BalancingSettings(ReplayingSettings):
    """After a later task, the classifier alone is trained on the stored clips."""

    balancing_epochs: int = Field(default=20, ge=0)
    balancing_rate: float = Field(default=5e-4, gt=0)


class TcdSettings(BalancingSettings):
    feature_weight: float = Field(default=0.01, ge=0)
    map_weight: float = Field(default=0.3, ge=0)
    decorrelation: float = Field(default=0.01, ge=0)

    def statistics_bytes(self, sizes: Geometry, shape: FeatureShape) -> int:
        return 4 * shape.frames * (sum(sizes.stage_widths) + shape.width)


class FrameMakerSettings(BalancingSettings):
    exemplars: int | None = Field(default=40, ge=1)
    nearest_mean: bool = Field(default=False, frozen=True)
    feature_weight: float = Field(default=1.0, ge=0)
    map_weight: float = Field(default=1.0, ge=0)
    condensing_steps: int = Field(default=8000, ge=1)
    blend_rate: float = Field(default=0.01, gt=0)
    prompt_rate: float = Field(default=0.001, gt=0)

    def frames_kept(self, frames: int) -> int:
        return 1


class HceSettings(BalancingSettings):
    map_weight: float = Field(default=1.0, ge=0)
    temperature: float = Field(default=0.05, gt=0)
