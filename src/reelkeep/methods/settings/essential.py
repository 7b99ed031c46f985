"""Settings of ESSENTIAL."""

from pydantic import Field

from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.memory.accounting import paper_bytes
from reelkeep.methods.settings.base import TaskSizes
from reelkeep.methods.settings.head import RehearsalSettings


class EssentialSettings(RehearsalSettings):
    alpha: float = Field(default=1.0, ge=0)
    beta: float = Field(default=1.0, ge=0)
    sparse_loss: bool = True
    anchor: bool = Field(default=False, frozen=True)
    retrieval_rank: int = Field(default=0, ge=0, frozen=True)

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        frames, width = shape
        inner, hidden = self.retrieval_rank or width, self.retrieval_rank or 4 * width
        parameters = (4 * inner + 2 * hidden + 8) * width + 3 * inner + hidden
        kept = self.planned_exemplars(tasks), min(self.stored_frames, frames)
        return Memory(
            episodic=super().planned_memory(shape, tasks).episodic,
            semantic=4 * len(tasks) * frames * width,
            retrieval=4 * len(tasks) * parameters,
            paper=paper_bytes(*kept, len(tasks), *shape),
        )
