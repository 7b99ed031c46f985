"""What the settings of every method have in common."""

from collections.abc import Sequence
from typing import NamedTuple

from reelkeep.core.results import Memory
from reelkeep.core.settings import Settings
from reelkeep.core.spec import FeatureShape, Geometry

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
    """The base class of a method's settings. Each pydantic field is a `--set` key.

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
