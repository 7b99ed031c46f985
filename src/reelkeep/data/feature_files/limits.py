"""Checking a feature file's sizes from its headers, before any array is read."""

from collections.abc import Mapping

from reelkeep.core.machine import memory_bytes
from reelkeep.core.text import byte_size
from reelkeep.data.clips import MOST_CLIPS
from reelkeep.data.feature_files.stored_rows import Header

# docs/data.md states the same limits.
MOST_FEATURE_BYTES = 2**40
MOST_FRAMES = 8192
MOST_WIDTH = 32768
MOST_VIEWS = 1024
MOST_TEXT_CHARACTERS = 4096
MOST_SPEC_BYTES = 2**20

# Limits on the compression ratio. Real features compress to about half. Padded text compresses far
# more, so more of it is exempt.
MOST_INFLATION = 100
FREELY_INFLATED_FEATURE_BYTES = 2**28
FREELY_INFLATED_TEXT_BYTES = 2**31

AXES = {
    "features": ("clips", "frames", "width"),
    "views": ("clips", "views", "frames", "width"),
}
SCALAR_KEYS = ("spec", "format_version")


def check_sizes(headers: Mapping[str, Header], file_bytes: int) -> None:
    """Raise ValueError for arrays that are past a limit, or are not what they claim to be."""
    for key, header in headers.items():
        stored = min(header.entry.compress_size, file_bytes)
        _check_claim(key, header, stored)
        _check_shape(key, header)
        free = FREELY_INFLATED_FEATURE_BYTES if key in AXES else FREELY_INFLATED_TEXT_BYTES
        if header.bytes > max(free, MOST_INFLATION * stored):
            raise ValueError(
                f"{key!r} inflates from {byte_size(stored)} to {byte_size(header.bytes)}, over the "
                f"limit of {MOST_INFLATION} times; if that is meant, write it with numpy.savez, "
                "uncompressed"
            )
    if (total := sum(header.bytes for header in headers.values())) > MOST_FEATURE_BYTES:
        raise ValueError(
            f"its arrays hold {byte_size(total)}, over the limit of "
            f"{byte_size(MOST_FEATURE_BYTES)}; split it into several files"
        )
    whole = (h for key, h in headers.items() if h.compressed or h.fortran_order or key not in AXES)
    if (loaded := sum(header.bytes for header in whole)) > memory_bytes():
        raise ValueError(
            f"it must be loaded whole, and its {byte_size(loaded)} do not fit this machine's "
            "memory; write it with numpy.savez, uncompressed and in C order"
        )


def _check_claim(key: str, header: Header, stored: int) -> None:
    if header.dtype.hasobject:
        remedy = "use .astype(str)"
        if key in AXES:
            remedy = "sample the same number of frames from every clip, and join them with np.stack"
        raise ValueError(f"{key!r} holds Python objects, which are unsafe to load; {remedy}")
    held = header.entry.file_size - header.length
    held = held if header.compressed else min(held, stored)
    if header.bytes != held or min(header.shape, default=0) < 0:
        raise ValueError(
            f"damaged ({key!r} declares the shape {header.shape}, but holds {byte_size(held)}); "
            "write it again"
        )


def _check_shape(key: str, header: Header) -> None:
    most = {"clips": MOST_CLIPS, "views": MOST_VIEWS, "frames": MOST_FRAMES, "width": MOST_WIDTH}
    axes = AXES.get(key, ("clips",))
    for axis, size in zip(axes, header.shape, strict=False):
        if size > most[axis] and len(axes) == len(header.shape):
            remedy = "split the file" if axis == "clips" else f"it must be {' x '.join(axes)}"
            raise ValueError(
                f"{key!r} has shape {header.shape}, over the limit of {most[axis]:,} for "
                f"{axis}; {remedy}"
            )
    if key in SCALAR_KEYS:
        if max(header.bytes, *header.shape, 0) > MOST_SPEC_BYTES:
            raise ValueError(f"its {key!r} is far too long; write it again, or leave it out")
    elif header.dtype.itemsize > 4 * MOST_TEXT_CHARACTERS:
        raise ValueError(
            f"{key!r} holds text over the limit of {MOST_TEXT_CHARACTERS:,} characters; shorten it"
        )
