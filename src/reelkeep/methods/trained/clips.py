"""The pixels that a backbone is trained on."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from reelkeep.backbones.backbone import Backbone
from reelkeep.core.arrays import Ints, Pixels
from reelkeep.features.jitter import jittered
from reelkeep.memory.videos import VideoStore
from reelkeep.methods.task import Task


class TrainingClips:
    """A task's clips, followed by the stored ones. Either may be left out."""

    def __init__(
        self, backbone: Backbone, task: Task | None, store: VideoStore | None = None
    ) -> None:
        self._backbone, self._task, self._store = backbone, task, store or VideoStore()
        own = np.empty(0, int) if task is None else task.labels
        self._first_stored, self.labels = len(own), np.concatenate([own, self._store.labels])

    def __len__(self) -> int:
        return len(self.labels)

    def plain(self, rows: Ints) -> Tensor:
        return self._read(rows, Task.frames, lambda clip: clip)

    def augmented(self, rows: Ints, random: np.random.Generator, mirror: bool) -> Tensor:
        return self._read(
            rows,
            lambda task, own: task.augmented_frames(own, random, mirror),
            lambda clip: jittered(clip, self._backbone.spec, random, mirror),
        )

    def _read(
        self,
        rows: Ints,
        of_task: Callable[[Task, Ints], Pixels],
        of_stored: Callable[[Pixels], Pixels],
    ) -> Tensor:
        current, length = rows < self._first_stored, self._backbone.spec.frames
        own = list(of_task(self._task, rows[current])) if self._task and current.any() else []
        stored = self._store.read("frames", rows[~current] - self._first_stored, length)
        new, old = iter(own), map(of_stored, stored)
        clips = np.stack([next(new if is_new else old) for is_new in current])
        return torch.from_numpy(clips).to(self._backbone.device)
