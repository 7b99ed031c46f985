"""Features that stay in their file until they are asked for."""

import io
import math
import struct
import threading
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.errors import DataError

# Smaller arrays are simply loaded.
LARGE_BYTES = 2**27
SCAN_BYTES = 2**24
HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
    (3, 0): np.lib.format.read_array_header_2_0,  # Differs only for arrays with named fields.
}


class _OpenFile:
    """Stays open, so that it is the same file even if its name is given to another."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = io.FileIO(path)
        self._lock = threading.Lock()

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            content = self.file.read(size)
        if len(content) != size:
            raise DataError(f"{self.path}: the file was cut short while it was in use.")
        return content

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


@dataclass(frozen=True)
class StoredRows:
    """Rows of an uncompressed array in an .npz file. Indexing reads them as float32.

    They are read and not memory-mapped, since mapped pages count as the process's memory.
    """

    source: _OpenFile
    member: str
    offset: int
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    rows: Ints = field(repr=False)

    @classmethod
    def open(cls, path: Path, archive: zipfile.ZipFile, member: str) -> Self | None:
        """None if the array is small, or stored in a way that allows no reading of single rows."""
        entry = archive.getinfo(member)
        if entry.compress_type != zipfile.ZIP_STORED or entry.file_size < LARGE_BYTES:
            return None
        with archive.open(entry) as array:
            read_header = HEADER_READERS.get(np.lib.format.read_magic(array))
            if read_header is None:
                return None
            shape, by_column, dtype = read_header(array)
            header = array.tell()
        if by_column or dtype.kind not in "fiu" or not shape:
            return None
        if header + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError(f"{member} is not as long as its header says")
        source = _OpenFile(path)
        # A zip member follows 30 bytes, which end with the lengths of a name and an extra field.
        lengths = struct.unpack("<HH", source.read(entry.header_offset + 26, 4))
        offset = entry.header_offset + 30 + sum(lengths) + header
        return cls(source, member, offset, dtype, shape[1:], np.arange(shape[0]))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.row_shape)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Ints | list[int] | slice) -> Floats:
        chosen, size = self.rows[rows], math.prod(self.row_shape) * self.dtype.itemsize
        values = np.empty((len(chosen), *self.row_shape), np.float32)
        for at, row in enumerate(chosen.tolist()):
            content = self.source.read(self.offset + row * size, size)
            values[at] = np.frombuffer(content, self.dtype).reshape(self.row_shape)
        return values

    def subset(self, rows: list[int]) -> Self:
        return replace(self, rows=self.rows[rows])

    def scan(self) -> Iterator[Floats]:
        """The whole array in pieces, as stored. Reading it to its end checks its checksum."""
        size = math.prod(self.row_shape) * self.dtype.itemsize
        with zipfile.ZipFile(self.source.file) as archive, archive.open(self.member) as array:
            HEADER_READERS[np.lib.format.read_magic(array)](array)
            while content := array.read(max(SCAN_BYTES // size, 1) * size):
                yield np.frombuffer(content, self.dtype).reshape(-1, *self.row_shape)


Rows = Floats | StoredRows


def subset(rows: Rows, chosen: list[int]) -> Rows:
    return rows.subset(chosen) if isinstance(rows, StoredRows) else rows[chosen]
