"""Settings of PIVOT, with and without prompts."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from pydantic import Field, field_validator

from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape, Geometry
from reelkeep.core.text import words
from reelkeep.methods.settings.base import Needs, TaskSizes
from reelkeep.methods.settings.videos import VideoSettings

PUBLISHED = {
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


def require_distinct(names: Sequence[str], readings: Iterable[Hashable]) -> None:
    first: dict[Hashable, str] = {}
    for name, reading in zip(names, readings, strict=True):
        if first.setdefault(reading, name) != name:
            raise DataError(
                f"The classes {first[reading]!r} and {name!r} read the same to the text encoder, "
                "so PIVOT cannot tell them apart. Rename one, in English words."
            )


class NoPromptsSettings(VideoSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PUBLISHED, "authors": PUBLISHED}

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
