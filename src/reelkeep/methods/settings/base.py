"""What the settings of every method have in common."""

from collections.abc import Sequence

from reelkeep.core.results import Memory
from reelkeep.core.settings import Settings
from reelkeep.core.spec import FeatureShape

TaskSizes = Sequence[Sequence[int]]
"""For each task, the number of training clips of each of its classes."""


class MethodSettings(Settings):
    """A method's `--set` keys, as pydantic fields."""

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory | None:
        """The memory after these tasks, worked out without learning them. None if unknown."""
        return None
