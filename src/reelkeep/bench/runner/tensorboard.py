"""A bench's progress as TensorBoard scalars."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reelkeep.core.extras import import_extra


def file_name(name: str) -> str:
    """Return a safe file name. One that had to be changed gets a hash, to keep it unique."""
    plain = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40].rstrip("-")
    if name and plain == name:
        return name
    return f"{plain}_{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"


class TensorBoardLog:
    """Each name and seed is one TensorBoard run below `folder`. The step is the task's number."""

    def __init__(self, folder: Path) -> None:
        import_extra("tensorboard", "tensorboard", "Logging to TensorBoard")
        self._folder = folder
        self._writers: dict[tuple[str, int], Any] = {}

    def __call__(
        self, name: str, seed: int, task: int, accuracy: float, memory: Mapping[str, int]
    ) -> None:
        if (name, seed) not in self._writers:
            from torch.utils.tensorboard import SummaryWriter

            # `purge_step` hides what an earlier bench in this folder logged from this task on.
            run = self._folder / file_name(name) / f"seed-{seed}"
            self._writers[name, seed] = SummaryWriter(str(run), purge_step=task)
        writer = self._writers[name, seed]
        writer.add_scalar("accuracy", accuracy, task)
        for part, size in memory.items():
            writer.add_scalar(f"memory_mib/{part}", size / 2**20, task)
        writer.flush()

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()
