"""Optional diagnostics. A method offers one by defining the function of its protocol."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Floats, Ints
from reelkeep.data.feature_set import Rows


@dataclass(frozen=True)
class RetrievalProbe:
    """Clips' true features, and those retrieved from a few steps. All have positions added."""

    dense: Floats  # (clips, steps, width), like the next three
    upsampled: Floats  # The sparse features, upsampled by nearest neighbour.
    retrieved: Floats
    # With a prompt that training never saw. None without a prompt, like the last two.
    retrieved_with_random_prompt: Floats | None
    sparse: Floats  # (clips, stored frames, width)
    prompt_before: Floats | None  # (tokens, width), as it was initialised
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
        """Count the learned prompt values, for a method whose semantic memory holds more."""
