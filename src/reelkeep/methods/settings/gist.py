"""Settings of gist."""

from pydantic import Field

from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.memory.accounting import statistics_bytes
from reelkeep.methods.settings.base import MethodSettings, TaskSizes


class GistSettings(MethodSettings):
    shrinkage: float = Field(default=0.25, ge=0.001, le=1)

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        return Memory(statistics=statistics_bytes(sum(map(len, tasks)), shape.width))
