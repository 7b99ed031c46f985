"""The seam between a model and its method: settings, training clips and the classifier.

Nothing here needs torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Floats, FramesOf, Ints, State
from reelkeep.core.progress import Progress
from reelkeep.core.results import Memory
from reelkeep.core.settings import Settings, SourceSpec
from reelkeep.core.spec import FeatureShape, Geometry
from reelkeep.data.feature_set import FeatureSet, Rows

if TYPE_CHECKING:
    from torch import nn

TaskSizes = Sequence[Sequence[int]]
"""For each task, the number of training clips of each of its classes."""


class Needs(NamedTuple):
    """What a method needs besides features.

    Attributes:
        text: Whether it uses the backbone's text encoder.
        frames: Whether it uses clips' pixels to learn and to predict, so that it cannot work from a
            feature file.
        keeps_frames: Whether it stores pictures from the videos in the model.
        trains_backbone: Whether it trains its own copy of a ResNet. It then needs frames too.
    """

    text: bool = False
    frames: bool = False
    keeps_frames: bool = False
    trains_backbone: bool = False


class MethodSettings(Settings):
    """The base class of a method's settings. Each pydantic field is one setting.

    A field declared with `frozen=True` cannot change once a model has been started. The fields'
    defaults are the default preset. Overriding the methods below is optional.

    Attributes:
        presets: The other presets, as `{preset: {setting: value}}`.
    """

    def needs(self) -> Needs:
        """Return what the method needs besides features. By default it needs nothing."""
        return Needs()

    def require_fit(self, names: Sequence[str], text_width: int) -> None:
        """Check that the settings fit the classes and the text encoder, before any long work.

        Args:
            names: All classes that the model will know after learning.
            text_width: The width of the text embeddings, or 0 if the method needs no text.

        Raises:
            SettingsError: A setting does not fit the classes or the text encoder.
            DataError: The method cannot work with these class names.
        """

    def least_working_bytes(self, shape: FeatureShape) -> int:
        """Estimate the RAM that learning and predicting need, so that too much is refused early.

        Args:
            shape: The shape of one clip's features.

        Returns:
            A lower bound, in bytes.
        """
        return 0

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory | None:
        """Predict the method's memory after some tasks, without learning them.

        Args:
            shape: The shape of one clip's features.
            tasks: For each task, the number of training clips of each of its classes.

        Returns:
            What `Method.memory` would return, or None if that is not known.
        """
        return None

    def planned_memory_in(
        self, sizes: Geometry, shape: FeatureShape, tasks: TaskSizes
    ) -> Memory | None:
        """Predict the method's memory as `planned_memory` does, given the backbone's sizes too.

        Args:
            sizes: The backbone's sizes, such as its width and its number of layers.
            shape: As for `planned_memory`, like `tasks`.

        Returns:
            The memory, or None if it is not known. By default it calls `planned_memory`.
        """
        return self.planned_memory(shape, tasks)


@dataclass(frozen=True)
class TrainingClips:
    """The clips of one task, with numbers for labels. `reelkeep.Task` describes the attributes."""

    index: int
    labels: Ints
    earlier_clips: Ints
    seed: int
    progress: Progress
    data: FeatureSet
    names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def class_count(self) -> int:
        """The number of classes that the model will know after this task."""
        return len(self.earlier_clips)

    @property
    def classes(self) -> Ints:
        """The labels that have clips in this task, in ascending order."""
        return np.unique(self.labels)

    @property
    def views(self) -> int:
        """The number of augmented views that each clip has beside its plain one."""
        return int(self.data.views.shape[1])

    def features(self, rows: Ints, view: int = 0) -> Floats:
        """Read the features of some clips.

        Args:
            rows: The clips' indices.
            view: 0 for the plain view, or 1 to `views` for an augmented one.

        Returns:
            A float32 array (rows, steps, width). Steps equal frames only for image encoders.
        """
        return self.data.views[rows][:, view - 1] if view else self.data.features[rows]


class Resuming(NamedTuple):
    """Where long training may keep its checkpoints, and what tells this model from others.

    The classifier adds to `when_saved` whatever deletes them again.
    """

    folder: Path | None
    identity: Callable[[], object]
    when_saved: list[Callable[[], None]]


S = TypeVar("S", bound=MethodSettings)


@dataclass(frozen=True)
class Classifier(ABC, Generic[S]):
    """Learns from features and scores them. It never changes: learning gives a new one.

    All that it has learned is in `state`, which is empty before the first task.
    """

    settings_type: ClassVar[type[MethodSettings]]

    name: str
    settings: S
    source: SourceSpec
    device: str = "cpu"
    state: State = field(default_factory=dict)

    @property
    def shape(self) -> FeatureShape:
        assert self.source.shape is not None
        return self.source.shape

    @property
    def cheap_to_learn(self) -> bool:
        """Whether learning a task five more times is quick enough to cross-validate it."""
        return True

    @property
    def actions_repeat(self) -> bool:
        """Whether it is known that a part of a clip shows its class about as well as all of it."""
        return False

    @abstractmethod
    def learned(self, clips: TrainingClips, resuming: Resuming | None = None) -> Self: ...

    @abstractmethod
    def without_class(self, label: int) -> Self:
        """Drop a class. Higher labels move down by one."""

    @abstractmethod
    def scores(self, features: Rows, frames: FramesOf | None, progress: Progress) -> Floats:
        """Return probabilities (clips, labels). `frames` decodes rows for a method that asks."""

    @abstractmethod
    def memory(self) -> Memory: ...

    @abstractmethod
    def prepare(self) -> None:
        """Do now what the first scores would wait for. Threads may then score side by side."""

    @abstractmethod
    def torch_module(self) -> "nn.Module":
        """Return a module from features to logits and embeddings, for an export."""

    def selects_own_task(self, features: Rows, labels: Ints) -> NDArray[np.bool_] | None:
        """Return whether each clip gets its own task's prompts, if the method chooses any."""
        return None


class AdditiveClassifier(Classifier[S]):
    """One whose state is a sum over clips. It can remove and move them, and merge, all exactly."""

    @abstractmethod
    def changed(
        self, added: Iterable[TrainingClips] = (), removed: Iterable[TrainingClips] = ()
    ) -> Self:
        """Add and take out clips. A class that loses all is then given to `without_class`."""

    @abstractmethod
    def likeness(self, features: Rows) -> Floats:
        """Return how like its best class each clip is, from 0 to 1, whatever the others score."""

    @abstractmethod
    def likeness_factors(self) -> Floats:
        """Return what turns each label's logit into that likeness, for an export."""

    @abstractmethod
    def merged(self, other: Self, labels: Ints) -> Self:
        """Add all that `other` has learned. `labels` gives each of its classes' label here."""

    @abstractmethod
    def joined(self, label: int, into: int) -> Self:
        """Count one class's clips for another. The first is then given to `without_class`."""
