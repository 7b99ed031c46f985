"""What some methods can tell about themselves. A method offers one by defining its function."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Floats, Ints
from reelkeep.data.feature_files.stored_rows import Rows


@dataclass(frozen=True)
class RetrievalProbe:
    """Clips beside what retrieval makes of a few of their frames. All include positions."""

    dense: Floats  # (clips, frames, width), like the next three
    upsampled: Floats  # Each frame filled with the nearest sparse one.
    retrieved: Floats
    retrieved_with_random_prompt: Floats | None  # None without a prompt, like the last two.
    sparse: Floats  # (clips, stored frames, width)
    prompt_before: Floats | None  # (tokens, width), as it was drawn
    prompt_after: Floats | None


@runtime_checkable
class Retrieves(Protocol):
    def probe_retrieval(
        self, task: int, features: Floats, labels: Ints, seed: int
    ) -> RetrievalProbe | None:
        """Return what the method retrieves for these clips of a task that it has learned."""


@runtime_checkable
class SelectsTasks(Protocol):
    def selects_own_task(self, features: Rows, labels: Ints) -> NDArray[np.bool_] | None:
        """Return, for each clip, whether the method chooses the task that taught its class."""


@runtime_checkable
class CountsPrompts(Protocol):
    def prompt_values(self) -> int:
        """Count the learned prompt values, where semantic memory holds more than those."""
