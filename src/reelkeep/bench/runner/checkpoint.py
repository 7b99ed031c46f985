"""A run's state after its last finished task."""

import json
import logging
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from reelkeep.core.errors import ModelError
from reelkeep.core.files import atomic_write
from reelkeep.storage.folder import ModelFolder
from reelkeep.storage.snapshot import Snapshot

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class Step:
    """What was measured after one task."""

    accuracies: list[float]
    memory: dict[str, int]
    seconds: float


class RunCheckpoint:
    """A run's checkpoint, in a folder named by its fingerprint so that no other run can use it."""

    def __init__(self, out: Path, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self._folder = out / CHECKPOINTS / fingerprint
        self._model = ModelFolder(self._folder / "model")
        self._steps = self._folder / "steps.json"
        self.training = self._folder / "training"  # For the epochs of an unfinished task.

    def load(self) -> tuple[Snapshot, list[Step]] | None:
        if self._model.holds_model():
            try:
                snapshot, _ = self._model.load()
                steps = [Step(**step) for step in json.loads(self._steps.read_bytes())]
                # Steps are saved first, so a kill between the two writes leaves one too many.
                return snapshot, [steps[task] for task in range(len(snapshot.record.tasks))]
            except (ModelError, OSError, ValueError, TypeError, IndexError):
                log.warning("%s is damaged, so its run starts again.", self._folder)
        shutil.rmtree(self._model.path, ignore_errors=True)
        return None

    def save(self, snapshot: Snapshot, steps: list[Step]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(self._steps) as file:
            file.write(json.dumps([asdict(step) for step in steps]).encode())
        self._model.save(snapshot, replaceable=None)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            self._folder.parent.rmdir()
