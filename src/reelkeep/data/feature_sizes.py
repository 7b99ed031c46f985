"""Judging a feature file by its headers, before any array is read."""

import math
import zipfile
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reelkeep.core.machine import memory_bytes
from reelkeep.core.text import byte_size
from reelkeep.data import limits
from reelkeep.data.stored_rows import HEADER_READERS

AXES = {
    "features": ("clips", "frames", "width"),
    "views": ("clips", "views", "frames", "width"),
}
SCALAR_KEYS = ("spec", "format_version")


class _Array(NamedTuple):
    key: str
    shape: tuple[int, ...]
    item_bytes: int
    stored_bytes: int
    loaded_whole: bool

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.item_bytes


def check_sizes(archive: zipfile.ZipFile, keys: Iterable[str], file_bytes: int) -> None:
    """Raises ValueError for arrays that are past a limit, or are not what they claim."""
    arrays = [_declared(archive, key, file_bytes) for key in keys]
    for array in arrays:
        _check_shape(array)
        _check_inflation(array)
    if (total := sum(array.bytes for array in arrays)) > limits.MOST_FEATURE_BYTES:
        raise ValueError(
            f"its arrays hold {byte_size(total)}, over the limit of "
            f"{byte_size(limits.MOST_FEATURE_BYTES)}; split it into several files"
        )
    if (loaded := sum(array.bytes for array in arrays if array.loaded_whole)) > memory_bytes():
        raise ValueError(
            f"it must be loaded whole, and its {byte_size(loaded)} do not fit this machine's "
            "memory; write it with numpy.savez, uncompressed and in C order"
        )


def _declared(archive: zipfile.ZipFile, key: str, file_bytes: int) -> _Array:
    entry = archive.getinfo(f"{key}.npy")
    try:
        with archive.open(entry) as member:
            shape, by_column, dtype = HEADER_READERS[np.lib.format.read_magic(member)](member)
            held = entry.file_size - member.tell()
    except (KeyError, ValueError, RuntimeError):  # The last: a password, or an unknown compression.
        raise ValueError(f"{key!r} is damaged, or not a NumPy array; write it again") from None
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which are not safe to load; use .astype(str)")
    packed = entry.compress_type != zipfile.ZIP_STORED
    stored = min(entry.compress_size, file_bytes)
    array = _Array(key, shape, dtype.itemsize, stored, packed or by_column or key not in AXES)
    held = held if packed else min(held, stored)
    if array.bytes != held or min(shape, default=0) < 0:
        raise ValueError(
            f"damaged ({key!r} declares the shape {shape}, but holds {byte_size(held)}); "
            "write it again"
        )
    return array


def _check_shape(array: _Array) -> None:
    key = array.key
    most = {
        "clips": limits.MOST_CLIPS,
        "views": limits.MOST_VIEWS,
        "frames": limits.MOST_FRAMES,
        "width": limits.MOST_WIDTH,
    }
    axes = AXES.get(key, ("clips",))
    for axis, size in zip(axes, array.shape, strict=False):
        if size > most[axis] and len(axes) == len(array.shape):
            remedy = "split the file" if axis == "clips" else f"it must be {' x '.join(axes)}"
            raise ValueError(
                f"{key!r} has shape {array.shape}, over the limit of {most[axis]:,} for "
                f"{axis}; {remedy}"
            )
    if key in SCALAR_KEYS:
        if max(array.bytes, *array.shape, 0) > limits.MOST_SPEC_BYTES:
            raise ValueError(f"its {key!r} is far too long; write it again, or leave it out")
    elif array.item_bytes > 4 * limits.MOST_TEXT_CHARACTERS:
        raise ValueError(
            f"{key!r} holds text over the limit of {limits.MOST_TEXT_CHARACTERS:,} characters; "
            "shorten it"
        )


def _check_inflation(array: _Array) -> None:
    bulk = array.key in AXES
    free = limits.FREELY_INFLATED_FEATURE_BYTES if bulk else limits.FREELY_INFLATED_TEXT_BYTES
    if array.bytes > max(free, limits.MOST_INFLATION * array.stored_bytes):
        raise ValueError(
            f"{array.key!r} inflates from {byte_size(array.stored_bytes)} to "
            f"{byte_size(array.bytes)}, over the limit of {limits.MOST_INFLATION} times; "
            "if that is meant, write it with numpy.savez, uncompressed"
        )
