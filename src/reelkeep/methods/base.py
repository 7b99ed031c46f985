"""The interface of a method."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

import torch
from torch import nn

from reelkeep.backbones.backbone import Backbone
from reelkeep.core.arrays import State
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.methods.settings.base import MethodSettings
from reelkeep.methods.task import Task

S = TypeVar("S", bound=MethodSettings)


class Method(ABC, Generic[S]):
    """A way to learn tasks one after another. It opens no files.

    Each task is learned by a new instance that was given the last one's `state`, so whatever is
    not in the state is gone, and a task that fails changes nothing.
    """

    settings_type: ClassVar[type[MethodSettings]] = MethodSettings
    # Whether learning a task again for each of five folds is quick enough to do every time.
    cheap_to_learn: ClassVar[bool] = False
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

    @abstractmethod
    def memory(self) -> Memory: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def load_state(self, state: State) -> None:
        """Take over a state. Its arrays are shared: never change them in place."""
