"""Settings of L2P, CODA-Prompt and ST-Prompt."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape, Geometry
from reelkeep.methods.settings.base import MethodSettings, Needs, TaskSizes
from reelkeep.methods.settings.videos import VideoSettings
from reelkeep.training.settings import TrainingSettings

PUBLISHED = {"imprint": False, "centroid_weight": 0.0}
GRAINS = 3  # ST-Prompt's spatial, temporal and comprehensive one.


class PromptSettings(TrainingSettings, MethodSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PUBLISHED, "authors": PUBLISHED}

    epochs: int = Field(default=5, ge=1)
    batch_size: int = Field(default=16, ge=1)
    learning_rate: float = Field(default=2e-3, gt=0)
    warmup_epochs: int = Field(default=0, ge=0)
    weight_decay: float = Field(default=0.0, ge=0)
    epoch_steps: int = Field(default=1, ge=1)
    tiny_epoch_steps: int = Field(default=1, ge=1)


class PromptPoolSettings(PromptSettings):
    # A cosine classifier whose new rows start at their classes' means, in place of a linear one.
    imprint: bool = Field(default=True, frozen=True)

    def needs(self) -> Needs:
        return Needs(frames=True)


class L2pSettings(PromptPoolSettings, VideoSettings):
    exemplars: int | None = Field(default=0, ge=0)
    pool: int = Field(default=10, ge=1, le=1024, frozen=True)
    prompt_length: int = Field(default=10, ge=1, le=256, frozen=True)
    top: int = Field(default=4, ge=1, frozen=True)
    pull: float = Field(default=0.5, ge=0)

    @model_validator(mode="after")
    def _top_fits(self) -> Self:
        if self.top > self.pool:
            raise ValueError(f"top={self.top} is more than the pool of {self.pool} prompts")
        return self

    def needs(self) -> Needs:
        return Needs(frames=True, keeps_frames=self.replays)

    def planned_memory_in(self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        episodic, paper = self.planned_videos(sizes, shape, tasks)
        return Memory(episodic, 4 * self.pool * (1 + self.prompt_length) * shape.width, paper=paper)


class CodaSettings(PromptPoolSettings):
    learning_rate: float = Field(default=1e-3, gt=0)
    components: int = Field(default=10, ge=1, le=1024)  # Added per task.
    prompt_length: int = Field(default=8, ge=2, le=256, multiple_of=2, frozen=True)
    prompt_layers: int = Field(default=5, ge=1, frozen=True)
    orthogonality: float = Field(default=0.1, ge=0)

    def planned_memory_in(self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        components = len(tasks) * self.components * min(self.prompt_layers, sizes.layers)
        return Memory(semantic=4 * components * (2 + self.prompt_length) * shape.width)


class StPromptSettings(PromptSettings):
    """All of these values are guesses."""

    pool: int = Field(default=8, ge=1, le=1024, frozen=True)
    prompt_length: int = Field(default=2, ge=1, le=256, frozen=True)
    prompt_layers: int = Field(default=5, ge=1, frozen=True)
    centroids: int = Field(default=8, ge=1, le=1024, frozen=True)  # For each class and grain.
    # A class's logit falls by this times the distance to its centroids. That is our addition.
    centroid_weight: float = Field(default=30.0, ge=0)
    template: str = Field(default="{}", pattern=r"\{\}", frozen=True)

    def needs(self) -> Needs:
        return Needs(text=True, frames=True)

    def planned_memory_in(self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        classes, layers = sum(map(len, tasks)), min(self.prompt_layers, sizes.layers)
        prompt = layers * 2 * self.prompt_length * shape.width
        prompts = self.pool * (prompt + 2 * shape.width) + len(tasks) * GRAINS * prompt
        centroids = 4 * classes * GRAINS * self.centroids * shape.width
        semantic = 4 * (prompts + classes * (sizes.text_width + 1))
        return Memory(semantic=semantic, statistics=centroids, paper=centroids)
