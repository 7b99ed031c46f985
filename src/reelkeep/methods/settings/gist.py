"""Settings of gist."""

import numpy as np
from pydantic import Field

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.memory.accounting import statistics_bytes
from reelkeep.methods.settings.base import MethodSettings, TaskSizes

# The streams' logits are added, and divided by their number to this power. It would be 0 if the
# streams were independent evidence, and 1 if they were copies of each other.
STREAM_OVERLAP = 0.25


class GistSettings(MethodSettings):
    shrinkage: float = Field(default=0.25, ge=0.001, le=1)
    # How much the scatter of frames within a clip counts, beside that of clips within a class.
    frame_scatter: float = Field(default=0.5, ge=0, le=1000, frozen=True)
    # How much the trend over time counts, beside the other blocks.
    order_weight: float = Field(default=1.5, ge=0, le=1000)
    # The noise in a mean of n clips shrinks its cosine to any clip; sqrt(1 + this / n) undoes that.
    mean_noise: float = Field(default=0.75, ge=0, le=1000)
    # Logits are cosines x sharpness / sqrt(1 + caution x the mean over classes of 1 / n).
    sharpness: float = Field(default=45, gt=0, le=1e6)
    caution: float = Field(default=20, ge=0)

    def logit_scales(self, counts: Ints, streams: int = 1) -> Floats:
        """What each class's cosine is multiplied by."""
        boosts = np.sqrt(1 + self.mean_noise / counts)
        confidence = self.sharpness / np.sqrt(1 + self.caution * np.mean(1 / counts))
        confidence /= streams**STREAM_OVERLAP
        scales: Floats = confidence * boosts / boosts.mean()
        return scales

    def least_working_bytes(self, shape: FeatureShape) -> int:
        # Whitening holds four square matrices in float64.
        return 4 * 8 * max(stream.width for stream in shape.streams) ** 2

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        return Memory(statistics=statistics_bytes(sum(map(len, tasks)), shape))
