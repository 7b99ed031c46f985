"""Atomic file writes: a reader sees either the old content or the new, never a part."""

import errno
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

TEMPORARY_GLOB = ".reelkeep-*.tmp"
RETRY_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 1)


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


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:  # Some network file systems, such as SMB, cannot sync.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise
