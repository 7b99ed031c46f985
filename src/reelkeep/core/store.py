"""Storage for files that can be remade: cached features, converted encoders and checkpoints."""

import logging
import os
import zlib
from pathlib import Path

from reelkeep.core.files import atomic_write

log = logging.getLogger(__name__)


class ChecksummedStore:
    """A folder that is safe to delete, to interrupt and to share between processes.

    Each file ends with the CRC-32 of its content, and a damaged one counts as absent. A failed
    write only logs `warning`, once, with the folder and the cause.
    """

    def __init__(self, folder: Path, warning: str) -> None:
        self.folder = folder
        self._warning: str | None = warning

    def read(self, name: str) -> bytes | None:
        try:
            with (self.folder / name).open("rb") as file:
                content = file.read(max(os.fstat(file.fileno()).st_size - 4, 0))
                checksum = file.read()
        except OSError:
            return None
        return content if content and checksum == _checksum(content) else None

    def write(self, name: str, content: bytes) -> None:
        try:
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, sync=False) as file:
                file.writelines([content, _checksum(content)])
        except OSError as error:
            if self._warning:
                log.warning(self._warning, self.folder, error.strerror)
            self._warning = None

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
