"""One task, as a method sees it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np
import torch

from reelkeep.core.arrays import Floats, Ints, Pixels
from reelkeep.encoders.views import ClipFrames
from reelkeep.model.classifier import TrainingClips
from reelkeep.research.training.randomness import seeded
from reelkeep.research.training.resume import Checkpoints


@dataclass(frozen=True)
class Task(TrainingClips):
    """The training clips of one task, as `Method.learn` gets them.

    Labels number the classes from 0, in the order in which the model met them. A task may hold
    clips of classes that are already known. `len(task)` is its number of clips, and `rows` are
    indices below that.

    Attributes:
        index: The task's number, from 0.
        labels: Each clip's label.
        earlier_clips: For each label, the number of clips that the model learned before this task.
            It is 0 for a new class.
        seed: The model's seed. Use it through `seeded`.
        progress: Reports the progress of long work.
        names: For each label, the class's name. This task's new classes are included.
        checkpoints: Where long training saves each epoch, so that it can resume.
    """

    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    _frames: ClipFrames | None = None

    def random_views(self, rows: Ints, random: np.random.Generator) -> Floats:
        """Read the features of some clips, each in a random view.

        Args:
            rows: The clips' indices.
            random: The generator from `seeded`. It draws among the plain and the augmented views.

        Returns:
            A float32 array (rows, steps, width).
        """
        return self.features_in(rows, random.integers(1 + self.views, size=len(rows)))

    def features_in(self, rows: Ints, views: Ints) -> Floats:
        """Read the features of some clips, each in a given view.

        Args:
            rows: The clips' indices.
            views: One view number per clip, as for `features`.

        Returns:
            A float32 array (rows, steps, width).
        """
        features, augmented = self.features(rows), np.flatnonzero(views)
        if len(augmented):
            stored = self.data.views[rows[augmented]]
            features[augmented] = stored[np.arange(len(augmented)), views[augmented] - 1]
        return features

    def frames(self, rows: Ints, views: Ints | int = 0) -> Pixels:
        """Decode the frames of some clips, resized as the encoder sees them.

        Args:
            rows: The clips' indices.
            views: One view number per clip, or one for all, as for `features`.

        Returns:
            A uint8 array (rows, frames, size, size, 3).

        Raises:
            TypeError: The settings' `needs` do not ask for frames.
            VideoError: A clip can no longer be read.
        """
        return self._decoder(rows, views)

    def augmented_frames(self, rows: Ints, random: np.random.Generator, mirror: bool) -> Pixels:
        """Decode a random frame of each segment of some clips, and crop each clip at random.

        Args:
            rows: The clips' indices.
            random: The generator from `seeded`.
            mirror: Whether a clip is mirrored half of the time.

        Returns:
            An array like that of `frames`, which also says what can be raised.
        """
        return self._decoder.augmented(rows, random, mirror)

    @property
    def _decoder(self) -> ClipFrames:
        if self._frames is None:
            raise TypeError("A method gets frames only if its settings' `needs` ask for them.")
        return self._frames

    def seeded(
        self, stage: str, device: torch.device
    ) -> AbstractContextManager[np.random.Generator]:
        """Seed one stage of learning. A method must use no other source of randomness.

        Args:
            stage: The stage's name. Each name gives different random numbers in each task.
            device: The device whose torch generator is seeded, along with the CPU's.

        Returns:
            A context manager that seeds torch, yields a NumPy generator, and restores torch's
            random state on exit.
        """
        return seeded(self.seed, self.index, stage, device)
