"""Checking a file to be written before the long work that fills it."""

import tempfile
from pathlib import Path

from reelkeep.core.errors import DataError


def require_writable(out: Path, flag: str, suffix: str) -> None:
    if out.suffix.lower() != suffix or out.is_dir():
        raise DataError(f"{out}: {flag} must name a file that ends in {suffix}.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise DataError(f"{out}: cannot be written: {error.strerror}.") from None
