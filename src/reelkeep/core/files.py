"""Files that are safe to interrupt: content hashes, atomic writes and checksummed stores."""

import errno
import hashlib
import json
import logging
import os
import secrets
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from reelkeep.core.arrays import Arrays
from reelkeep.core.errors import DataError, Option, Remedy

log = logging.getLogger(__name__)

DIGITS = 24
# Clips are compared by this many digits of their hash, which is all that format version 1 kept.
# Among a million clips of one class, two collide with a chance of 3 in 100 million.
CLIP_DIGITS = 16

TEMPORARY_GLOB = ".reelkeep-*.tmp"
RETRY_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 1)

PIECE_BYTES = 2**20


def digest(*parts: object) -> str:
    """Return a short hash of any JSON-serialisable values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:DIGITS]


def arrays_hash(arrays: Arrays) -> str:
    content = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        content.update(f"{name} {values.dtype} {values.shape}".encode())
        content.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return content.hexdigest()


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path` and rename on success. With `sync`, it also survives a power cut."""
    temporary = path.with_name(TEMPORARY_GLOB.replace("*", secrets.token_hex(8)))
    try:
        with temporary.open("xb") as file:
            yield file
            if sync:
                file.flush()
                _sync(file.fileno())
        move(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    if sync:
        sync_folder(path.parent)


def move(source: Path, target: Path) -> None:
    """Rename a file over another, with retries.

    Windows refuses while a reader or a virus scanner has either file open.
    """
    for seconds in RETRY_SECONDS:
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(seconds)
        else:
            return
    source.replace(target)


def sync_folder(folder: Path) -> None:
    """Make the folder's entries durable. Windows cannot open a folder to do so."""
    if os.name == "nt":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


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


def require_writable(out: Path, option: str, suffix: str) -> None:
    """Refuse, before the work is done, a file that `option` names and that cannot be written."""
    if out.suffix.lower() != suffix or out.is_dir():
        remedy = Remedy("{} must name a file that ends in {}.", Option(option), suffix)
        raise DataError("cannot be written.", remedy, input=out)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise DataError(f"cannot be written: {error.strerror}.", input=out) from None


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:  # Some network file systems, such as SMB, cannot sync.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise
