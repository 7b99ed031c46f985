"""Unfinished training on disk, so that the same command goes on where it stopped."""

import hashlib
import logging
import shutil
import time
from contextlib import suppress
from pathlib import Path

import safetensors.numpy

from reelkeep.core.arrays import Arrays
from reelkeep.core.digests import checksum
from reelkeep.core.files import atomic_write
from reelkeep.training.resume import Checkpoints

log = logging.getLogger(__name__)

KEPT_SECONDS = 30 * 24 * 3600


class CheckpointFolder(Checkpoints):
    """A file a stage: safetensors and their CRC-32. A damaged one counts as absent.

    The folder's name must follow from all that decides the training.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._warned = False

    def load(self, stage: str) -> Arrays | None:
        try:
            content = self._path(stage).read_bytes()
        except OSError:
            return None
        intact = len(content) > 4 and content[-4:] == checksum(content[:-4])
        return safetensors.numpy.load(content[:-4]) if intact else None

    def save(self, stage: str, arrays: Arrays) -> None:
        content = safetensors.numpy.save(arrays)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path(stage), sync=False) as file:
                file.write(content)
                file.write(checksum(content))
        except OSError as error:
            if not self._warned:
                cause = self._folder, error.strerror
                log.warning("Training cannot be saved in %s: %s. It will not resume.", *cause)
            self._warned = True

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, stage: str) -> Path:
        return self._folder / f"{hashlib.sha256(stage.encode()).hexdigest()[:16]}.arrays"


def checkpoints_in(parent: Path | None, key: str) -> Checkpoints:
    """Those that nobody came back to for a month are deleted."""
    if parent is None:
        return Checkpoints()
    for folder in {file.parent for file in parent.glob("*/*.arrays")}:
        with suppress(OSError):
            if folder.name != key and time.time() - folder.stat().st_mtime > KEPT_SECONDS:
                CheckpointFolder(folder).discard()
    return CheckpointFolder(parent / key)
