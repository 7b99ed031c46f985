"""Keeping a task's features on the training device, so that they are copied to a GPU once."""

import numpy as np
import torch
from torch import Tensor

from reelkeep.core.arrays import Ints, in_chunks
from reelkeep.core.spec import FeatureShape
from reelkeep.methods.task import Task

SHARE_OF_FREE_MEMORY = 0.5


def room_on(device: torch.device) -> float:
    """Return how many bytes of features may be kept on the device.

    On the CPU it is 0: features are in memory already, or are meant to stay on disk.
    """
    return SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


class ResidentFeatures:
    """A task's features on the device. If they do not fit, each batch is copied on demand."""

    def __init__(self, task: Task, shape: FeatureShape, device: torch.device) -> None:
        self._task, self._device = task, device
        self._held: Tensor | None = None
        size = (1 + task.views, len(task), *shape)
        if 4 * np.prod(size) <= room_on(device):
            self._held = torch.empty(size, device=device)
            for view, held in enumerate(self._held):
                for rows in in_chunks(np.arange(len(task))):
                    held[rows[0] : rows[-1] + 1] = torch.tensor(task.features(rows, view))

    def random_views(self, rows: Ints, random: np.random.Generator) -> Tensor:
        """Return `Task.random_views` as a tensor on the device."""
        if self._held is None:
            return torch.tensor(self._task.random_views(rows, random), device=self._device)
        views = random.integers(len(self._held), size=len(rows))
        places = torch.tensor(views * len(self._task) + rows, device=self._device)
        return self._held.flatten(0, 1)[places]
