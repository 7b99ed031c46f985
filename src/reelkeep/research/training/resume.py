"""Checkpoints of unfinished training, so that the same command resumes after its last epoch."""

import hashlib
import json
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import nn

from reelkeep.core.arrays import Arrays
from reelkeep.core.files import CLIP_DIGITS, ChecksummedStore, atomic_write
from reelkeep.core.ranks import from_first_rank, rank
from reelkeep.encoders.cache import TRAINED_ON

KEPT_SECONDS = 30 * 24 * 3600


class Checkpoints:
    """The interface for storing each stage's latest checkpoint. This base class stores nothing."""

    def load(self, stage: str) -> Arrays | None:
        return None

    def save(self, stage: str, arrays: Arrays) -> None:
        pass

    def discard(self) -> None:
        pass


@dataclass
class Resumable:
    """Saves and restores a stage's weights, buffers, optimiser, generator and epoch losses."""

    checkpoints: Checkpoints
    stage: str
    trained: nn.Module
    optimiser: torch.optim.Optimizer
    random: np.random.Generator

    def restore(self) -> list[float]:
        arrays = from_first_rank(None if rank() else self.checkpoints.load(self.stage))
        if arrays is None:
            return []
        notes = json.loads(arrays["notes"].tobytes())
        self.random.bit_generator.state = notes["random"]
        moments: dict[int, dict[str, torch.Tensor]] = {}
        values_now = self._values()
        for name, values in arrays.items():
            kind, _, number = name.partition(":")
            if kind == "weights":
                values_now[int(number)].copy_(torch.tensor(values))
            elif number:
                moments.setdefault(int(number), {})[kind] = torch.tensor(values)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        return list(notes["losses"])

    def save(self, losses: list[float]) -> None:
        if rank():
            return
        tensors = {f"weights:{n}": values for n, values in enumerate(self._values())}
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{kind}:{number}": v for kind, v in moments.items() if v is not None}
        notes = json.dumps({"random": self.random.bit_generator.state, "losses": losses})
        arrays = {name: values.cpu().contiguous().numpy() for name, values in tensors.items()}
        self.checkpoints.save(self.stage, arrays | {"notes": np.frombuffer(notes.encode(), "u1")})

    def _values(self) -> list[torch.Tensor]:
        return [each.detach() for each in (*self.trained.parameters(), *self.trained.buffers())]


class CheckpointFolder(Checkpoints):
    """Keeps one file per stage. The folder's name must be a hash of all inputs of the training.

    It lists the hashes of the `clips`, so that it can be erased along with any of them.
    """

    def __init__(self, folder: Path, clips: Sequence[str] = ()) -> None:
        self._clips = "\n".join(clip[:CLIP_DIGITS] for clip in clips)
        warning = "Training cannot be saved in %s: %s. It will not resume."
        self._store = ChecksummedStore(folder, warning)

    def load(self, stage: str) -> Arrays | None:
        content = self._store.read(self._name(stage))
        return safetensors.numpy.load(content) if content else None

    def save(self, stage: str, arrays: Arrays) -> None:
        self._store.write(self._name(stage), safetensors.numpy.save(arrays))
        with suppress(OSError), atomic_write(self._store.folder / TRAINED_ON, sync=False) as file:
            file.write(self._clips.encode())

    def discard(self) -> None:
        shutil.rmtree(self._store.folder, ignore_errors=True)

    def _name(self, stage: str) -> str:
        return f"{hashlib.sha256(stage.encode()).hexdigest()[:16]}.arrays"


def checkpoints_in(parent: Path | None, key: str, clips: Sequence[str] = ()) -> Checkpoints:
    """Return the checkpoints in `parent / key`, and delete others that are 30 days old."""
    if parent is None:
        return Checkpoints()
    for folder in {file.parent for file in parent.glob("*/*.arrays")}:
        with suppress(OSError):
            if folder.name != key and time.time() - folder.stat().st_mtime > KEPT_SECONDS:
                CheckpointFolder(folder).discard()
    return CheckpointFolder(parent / key, clips)
