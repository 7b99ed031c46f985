"""Storage for files that can be remade: cached features, converted encoders and checkpoints."""

import logging
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

from reelkeep.core.files import atomic_write

log = logging.getLogger(__name__)

PIECE_BYTES = 2**20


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
                ending = file.read()
        except OSError:
            return None
        return content if content and ending == checksum([content]) else None

    def verify(self, name: str) -> bytes | None:
        """Return the checksum of a file that is whole, without holding its content in memory."""
        try:
            with (self.folder / name).open("rb") as file:
                size = os.fstat(file.fileno()).st_size - 4
                starts = range(0, size, PIECE_BYTES)
                found = checksum(file.read(min(PIECE_BYTES, size - start)) for start in starts)
                return found if size > 0 and found == file.read() else None
        except OSError:
            return None

    def write(self, name: str, *pieces: bytes) -> None:
        try:
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, sync=False) as file:
                file.writelines([*pieces, checksum(pieces)])
        except OSError as error:
            if self._warning:
                log.warning(self._warning, self.folder, error.strerror)
            self._warning = None

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)


def checksum(pieces: Iterable[bytes], crc: int = 0) -> bytes:
    """`crc` is the CRC-32 of what comes before the pieces."""
    for piece in pieces:
        crc = zlib.crc32(piece, crc)
    return crc.to_bytes(4, "little")
