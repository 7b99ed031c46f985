"""Settings of the methods that prompt their backbone, and of replaying whole clips."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape, Geometry
from reelkeep.core.text import words
from reelkeep.model.classifier import MethodSettings, Needs, TaskSizes
from reelkeep.research.memory import paper_bytes, paper_pixel_bytes
from reelkeep.research.training.settings import TrainingSettings

PIVOT_PUBLISHED = {
    "warm_start": False,
    "rehearse_first_task": False,
    "small_classes": 0.0,
    "optimiser": "sgd",
    "schedule": "constant",
    "learning_rate": 0.01,
    "prompt_rate": 0.01,
    "warmup_epochs": 0,
    "weight_decay": 0.0,
    "epochs": 40,
    "epoch_steps": 1,
    "tiny_epoch_steps": 1,
}

PROMPTS_PUBLISHED = {"imprint": False, "centroid_weight": 0.0}
GRAINS = 3  # ST-Prompt's spatial, temporal and comprehensive one.


class VideoSettings(TrainingSettings, MethodSettings):
    """The settings of a method that replays whole clips."""

    # A class keeps at most `exemplars` clips, and at most its equal share of `budget`.
    exemplars: int | None = Field(default=10, ge=0)
    budget: int | None = Field(default=None, ge=1)
    # None: every frame.
    stored_frames: int | None = Field(default=None, ge=1, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _budget_alone_decides(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"exemplars": None} | values if values.get("budget") else values

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.exemplars is None and self.budget is None:
            raise ValueError("exemplars and budget cannot both be none")
        if self.budget and not self.replays:
            raise ValueError("exemplars=0 leaves the budget unused; set one of them to none")
        return self

    def require_fit(self, names: Sequence[str], text_width: int) -> None:
        self.share(len(names))

    @property
    def replays(self) -> bool:
        return self.exemplars != 0

    def share(self, classes: int) -> int:
        """Return the number of clips that each class may keep."""
        if self.budget and self.budget < classes:
            raise SettingsError(
                f"budget={self.budget} leaves no stored clip for some of {classes} classes.",
                "Raise it.",
            )
        limits = self.exemplars, self.budget and self.budget // max(classes, 1)
        return min(limit for limit in limits if limit is not None)

    def frames_kept(self, frames: int) -> int:
        return min(self.stored_frames or frames, frames)

    def planned_frames(self, shape: FeatureShape, tasks: TaskSizes) -> int:
        share = self.share(sum(map(len, tasks)))
        clips = sum(min(count, share) for task in tasks for count in task)
        return clips * self.frames_kept(shape.frames)

    def planned_videos(
        self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes
    ) -> tuple[int, int]:
        """Return the stored clips' size in bytes, as stored and by the paper's formula."""
        frames = self.planned_frames(shape, tasks)
        features = paper_bytes(frames, shape.width)
        if self.needs().keeps_frames:
            return features + frames * sizes.side**2 * 3, paper_pixel_bytes(frames)
        return features, features


class NoPromptsSettings(VideoSettings):
    """PIVOT's settings, but for those of its prompts."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PIVOT_PUBLISHED,
        "authors": PIVOT_PUBLISHED,
    }

    batch_size: int = Field(default=50, ge=2)
    learning_rate: float = Field(default=2e-5, gt=0)
    epoch_steps: int = Field(default=1, ge=1)
    tiny_epoch_steps: int = Field(default=2, ge=1)
    temporal_layers: int = Field(default=3, ge=1, le=24, frozen=True)
    heads: int = Field(default=2, ge=1, le=256, frozen=True)
    hidden: int = Field(default=2048, ge=1, le=65536, frozen=True)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    warm_start: bool = Field(default=True, frozen=True)
    # A small class is oversampled until it has about this share of the largest one's clips.
    small_classes: float = Field(default=1.0, ge=0, le=1)
    template: str = Field(default="{}", frozen=True)

    @field_validator("template")
    @classmethod
    def _has_a_place(cls, template: str) -> str:
        if "{}" not in template:
            raise ValueError("it needs {} where the class name goes")
        return template

    def needs(self) -> Needs:
        return Needs(text=True)

    def require_fit(self, names: Sequence[str], text_width: int) -> None:
        super().require_fit(names, text_width)
        if text_width % self.heads:
            raise SettingsError(f"heads={self.heads} must divide the text's width, {text_width}.")
        require_distinct(names, map(words, names))

    def planned_memory_in(self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        episodic, paper = self.planned_videos(sizes, shape, tasks)
        return Memory(episodic, self._semantic_bytes(sizes, tasks), paper=paper)

    def _semantic_bytes(self, sizes: Geometry, tasks: TaskSizes) -> int:
        return 4 * sum(map(len, tasks)) * sizes.text_width


class PivotSettings(NoPromptsSettings):
    prompt_length: int = Field(default=3, ge=1, le=256, frozen=True)
    prompts: int = Field(default=1, ge=1, le=64, frozen=True)  # N_p, per task
    # None: `epochs`.
    prompt_epochs: int | None = Field(default=None, ge=1)
    prompt_rate: float = Field(default=1e-3, gt=0)
    rehearse_first_task: bool = True

    @property
    def prompt_tokens(self) -> int:
        return self.prompts * self.prompt_length

    def needs(self) -> Needs:
        return Needs(text=True, frames=True, keeps_frames=self.replays)

    def _semantic_bytes(self, sizes: Geometry, tasks: TaskSizes) -> int:
        prompts = len(tasks) * self.prompt_tokens * (sizes.width + sizes.text_width)
        owners = sum(map(len, tasks))
        return super()._semantic_bytes(sizes, tasks) + 4 * (prompts + owners)


class PromptSettings(TrainingSettings, MethodSettings):
    """What L2P, CODA-Prompt and ST-Prompt share."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PROMPTS_PUBLISHED,
        "authors": PROMPTS_PUBLISHED,
    }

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


def require_distinct(names: Sequence[str], readings: Iterable[Hashable]) -> None:
    first: dict[Hashable, str] = {}
    for name, reading in zip(names, readings, strict=True):
        if first.setdefault(reading, name) != name:
            raise DataError(
                f"The classes {first[reading]!r} and {name!r} read the same to the text encoder, "
                "so PIVOT cannot tell them apart.",
                "Rename one, in English words.",
            )
