"""The interface of a method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from reelkeep.backbones.backbone import Backbone
from reelkeep.core.arrays import Floats, Ints, State
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.data.stored_rows import Rows
from reelkeep.methods.settings.base import MethodSettings
from reelkeep.methods.task import Task

S = TypeVar("S", bound=MethodSettings)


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


class Method(ABC, Generic[S]):
    """A way to learn tasks one after another. It opens no files.

    Each task is learned by a new instance that was given the last one's `state`, so whatever is
    not in the state is gone, and a task that fails changes nothing.
    """

    settings_type: ClassVar[type[MethodSettings]] = MethodSettings
    backbone: Backbone  # Only if the settings' `needs` ask for text or frames.

    def __init__(self, settings: S, shape: FeatureShape, device: torch.device) -> None:
        self.settings = settings
        self.shape = shape
        self.device = device

    @abstractmethod
    def learn(self, task: Task) -> None: ...

    @abstractmethod
    def forget(self, label: int) -> None:
        """Remove a class and what is stored of it. Later classes move down by one."""

    @abstractmethod
    def predictor(self) -> nn.Module:
        """A module on `device`: features (clips, frames, width) -> (logits, embeddings).

        The softmax of a clip's logits is its scores. A method that needs frames gets them as a
        second argument: uint8 (clips, frames, size, size, 3).
        """

    def selects_own_task(self, features: Rows, labels: Ints) -> NDArray[np.bool_] | None:
        """For a method that chooses a task for each clip: whether it chose the right one."""
        return None

    def probe_retrieval(
        self, task: int, features: Floats, labels: Ints, seed: int
    ) -> RetrievalProbe | None:
        """What the method retrieves for these clips of a learned task, if it retrieves at all."""
        return None

    def prompt_values(self) -> int:
        """The number of learned prompt values."""
        return self.memory().semantic // 4

    @abstractmethod
    def memory(self) -> Memory: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def load_state(self, state: State) -> None:
        """Take over a state. Its arrays are shared: never change them in place."""
