"""The interface of a method."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

import torch
from torch import nn

from reelkeep.core.arrays import State
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.encoders.backbone import Backbone
from reelkeep.model.classifier import MethodSettings
from reelkeep.research.methods.task import Task

S = TypeVar("S", bound=MethodSettings)


class Method(ABC, Generic[S]):
    """The base class of class-incremental learning methods. A method opens no files.

    Each task is learned by a new instance that was given the last one's `state`, so whatever is not
    in the state is gone, and a task that fails changes nothing.

    Args:
        settings: An instance of `settings_type`.
        shape: The shape of one clip's features: `shape.frames` steps of `shape.width` values.
        device: The device to train and predict on.

    Attributes:
        settings_type: The `MethodSettings` subclass that declares the method's settings.
        cheap_to_learn: Whether learning a task five more times is quick. If so, every task's new
            classes are cross-validated.
        backbone: The encoder. It is set only if the settings' `needs` ask for text or frames.
    """

    settings_type: ClassVar[type[MethodSettings]] = MethodSettings
    cheap_to_learn: ClassVar[bool] = False
    backbone: Backbone

    def __init__(self, settings: S, shape: FeatureShape, device: torch.device) -> None:
        self.settings = settings
        self.shape = shape
        self.device = device

    @abstractmethod
    def learn(self, task: Task) -> None:
        """Learn one task. For every task but the first, `load_state` has been called before.

        Args:
            task: The training clips, which may include clips of known classes.
        """

    @abstractmethod
    def forget(self, label: int) -> None:
        """Remove a class and everything stored about it.

        Args:
            label: The class's label. Higher labels move down by one.
        """

    @abstractmethod
    def predictor(self) -> nn.Module:
        """Return the module that classifies clips.

        Returns:
            A module on `device` that maps features (clips, steps, width) to logits (clips, classes)
            and embeddings (clips, any width). The softmax of a clip's logits gives its scores. If
            the method needs frames, the module gets them as a second argument: uint8 (clips,
            frames, size, size, 3).
        """

    @abstractmethod
    def memory(self) -> Memory:
        """Measure what the method stores.

        Returns:
            The bytes of every array in `state`, except for a part named `head`, which is for a
            trained backbone, temporal encoder and classifier.
        """

    @abstractmethod
    def state(self) -> State:
        """Return everything that the method needs to predict and to go on learning.

        Returns:
            NumPy arrays as `{part: {name: array}}`. Each part is saved as one file.
        """

    @abstractmethod
    def load_state(self, state: State) -> None:
        """Restore the method from a saved state.

        Args:
            state: What `state` returned. Its arrays are shared, so never change them in place.
        """
