"""Settings of the methods that replay whole clips."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from reelkeep.core.errors import SettingsError
from reelkeep.core.spec import FeatureShape, Geometry
from reelkeep.memory.accounting import paper_bytes, paper_pixel_bytes
from reelkeep.methods.settings.base import MethodSettings, TaskSizes
from reelkeep.training.settings import TrainingSettings


class VideoSettings(TrainingSettings, MethodSettings):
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
                f"budget={self.budget} leaves no stored clip for some of {classes} classes. "
                "Raise it."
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
