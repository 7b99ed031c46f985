"""How format version 1 calibrated rejection. A model keeps this until its clips change."""

from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats, Ints

# The distances of a class of n clips are multiplied by 1 + this / n².
FEW_CLIPS = 15
# A clip that is far from its class mean is further from each other mean by this share of that.
STRAYING = 0.5


class HeldOutCosines(NamedTuple):
    """Each taught clip's cosine to the mean of the other folds of its class, and its label."""

    held_out: Floats
    held_out_labels: Ints

    def distances(self, counts: Ints, apart: Floats) -> tuple[Floats, Floats]:
        """Return each clip's distance to its own class, and the sum of those to all classes."""
        own = 1 - self.held_out.astype(float)
        own *= 1 + FEW_CLIPS / np.square(counts[self.held_out_labels], dtype=float)
        return own, own + apart[self.held_out_labels] + STRAYING * own * (len(counts) - 1)

    def clip_variance(self, counts: Ints, squared_lengths: Floats) -> float:
        """Estimate a clip's squared distance from its class mean, given the means' lengths."""
        if not len(labels := self.held_out_labels):
            return 0
        tangents = 1 / np.square(self.held_out.clip(0.1, 1), dtype=float) - 1
        return float(np.mean(tangents * squared_lengths[labels] / (1 + 1 / counts[labels])))

    def without_class(self, label: int) -> "HeldOutCosines":
        others = self.held_out_labels != label
        labels = self.held_out_labels[others]
        return HeldOutCosines(self.held_out[others], labels - (labels > label))
