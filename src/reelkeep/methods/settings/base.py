"""What the settings of every method have in common."""

from collections.abc import Sequence
from typing import NamedTuple

from reelkeep.core.results import Memory
from reelkeep.core.settings import Settings
from reelkeep.core.spec import FeatureShape, Geometry

TaskSizes = Sequence[Sequence[int]]
"""For each task, the number of training clips of each of its classes."""


class Needs(NamedTuple):
    """What a method needs beside features: the backbone's text encoder, or clips' pixels to learn
    and to predict. With `keeps_frames`, it stores pictures from the videos."""

    text: bool = False
    frames: bool = False
    keeps_frames: bool = False


class MethodSettings(Settings):
    """A method's `--set` keys, as pydantic fields."""

    def needs(self) -> Needs:
        return Needs()

    def require_fit(self, names: Sequence[str], text_width: int) -> None:
        """Refuse, before any long work, classes or a text encoder that these cannot serve."""

    def least_working_bytes(self, shape: FeatureShape) -> int:
        """Return a lower bound on the RAM that learning and predicting need."""
        return 0

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory | None:
        """The memory after these tasks, worked out without learning them. None if unknown."""
        return None

    def planned_memory_in(
        self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes
    ) -> Memory | None:
        """The same, for a method whose memory depends on the backbone's sizes."""
        return self.planned_memory(shape, tasks)
