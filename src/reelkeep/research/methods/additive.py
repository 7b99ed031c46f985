"""The interface of a method whose state is a sum over its clips."""

from abc import abstractmethod
from typing import Self

from reelkeep.core.arrays import Ints
from reelkeep.research.methods.base import Method, S
from reelkeep.research.methods.task import Task


class AdditiveMethod(Method[S]):
    """A method that can remove and relabel clips, and merge models, all exactly."""

    @abstractmethod
    def unlearn(self, task: Task) -> None:
        """Take out clips that were learned. A class that loses all is then given to `forget`."""

    @abstractmethod
    def merge(self, other: Self, labels: Ints) -> None:
        """Add all that `other` has learned. `labels` gives each of its classes' label here."""

    @abstractmethod
    def join(self, label: int, into: int) -> None:
        """Count one class's clips for another. The first class is then given to `forget`."""
