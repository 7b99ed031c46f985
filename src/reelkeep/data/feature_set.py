"""Labelled clips after they are encoded. Large arrays stay in their file until they are needed."""

import io
import math
import threading
import weakref
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.errors import DataError
from reelkeep.core.results import Problem
from reelkeep.core.spans import Place
from reelkeep.core.spec import FeatureShape, FeatureSpec, shape_of
from reelkeep.data.clips import Clip

LARGE_BYTES = 2**27  # Smaller arrays are simply loaded.
SCAN_BYTES = 2**24
HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
    (3, 0): np.lib.format.read_array_header_2_0,  # Differs only for arrays with named fields.
}


class Header(NamedTuple):
    """What an array in an .npz file declares. `length` is the size of the header itself."""

    entry: zipfile.ZipInfo
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    length: int

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def compressed(self) -> bool:
        return self.entry.compress_type != zipfile.ZIP_STORED


class _OpenFile:
    """Keeps a file open, so that reads go on from the same file even if its path is replaced."""

    def __init__(self, path: Path) -> None:
        self.file = io.FileIO(path)
        self._lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            content = self.file.read(size)
        if len(content) != size:
            raise DataError("the file was cut short while it was in use.", input=self.file.name)
        return content


@dataclass(frozen=True)
class StoredRows:
    """Rows of an uncompressed array in an .npz file. Indexing reads them as float32.

    They are not memory-mapped, since a mapping counts against the process's memory limits.
    """

    source: _OpenFile
    header: Header
    offset: int
    rows: Ints = field(repr=False)

    @classmethod
    def open(cls, path: Path, header: Header) -> Self | None:
        """Return None if the array is small, or is stored so that single rows cannot be read."""
        plain = header.shape and header.dtype.kind in "fiu" and not header.fortran_order
        if header.compressed or header.entry.file_size < LARGE_BYTES or not plain:
            return None
        source = _OpenFile(path)
        with zipfile.ZipFile(source.file) as archive, archive.open(header.entry):
            offset = source.file.tell() + header.length
        return cls(source, header, offset, np.arange(header.shape[0]))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.header.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.header.shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Ints | list[int] | slice) -> Floats:
        chosen, size = self.rows[rows], math.prod(self.shape[1:]) * self.dtype.itemsize
        values = np.empty((len(chosen), *self.shape[1:]), np.float32)
        for value, row in zip(values, chosen.tolist(), strict=True):
            content = self.source.read(self.offset + row * size, size)
            value[...] = np.frombuffer(content, self.dtype).reshape(value.shape)
        return values

    def scan(self) -> Iterator[Floats]:
        """Yield the whole array in chunks, as stored. Reading to its end verifies its checksum."""
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        with zipfile.ZipFile(self.source.file) as archive, archive.open(self.header.entry) as array:
            array.read(self.header.length)
            while content := array.read(max(SCAN_BYTES // size, 1) * size):
                yield np.frombuffer(content, self.dtype).reshape(-1, *self.shape[1:])


@dataclass(frozen=True)
class ComputedRows:
    """Rows that `read` gives from their numbers, whenever they are asked for."""

    read: Callable[[Ints], Floats]
    row_shape: tuple[int, ...]
    rows: Ints = field(repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.row_shape)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Ints | list[int] | slice) -> Floats:
        shape = len(chosen := self.rows[rows]), *self.row_shape
        return self.read(chosen) if math.prod(shape) else np.empty(shape, np.float32)


Rows = Floats | StoredRows | ComputedRows


@dataclass(frozen=True)
class FeatureSet:
    """Encoded clips, one row per clip. An empty label or split means none.

    `problems` are the clips left out. `clips` are the rows' videos; a feature file has none.
    `seconds` are the clips' lengths, if they were measured, with 0 for one that is not known.
    `given_groups` is empty if no clip has a group. `places` has one for each time range.
    """

    source: str
    features: Rows  # (clips, steps, width)
    views: Rows  # (clips, augmented views, steps, width)
    ids: list[str]
    labels: list[str]
    splits: list[str]
    hashes: list[str]
    encoders: tuple[FeatureSpec, ...]  # Empty if it is not known what made the features.
    problems: tuple[Problem, ...] = ()
    clips: tuple[Clip, ...] = ()
    seconds: tuple[float, ...] = ()
    given_groups: tuple[str, ...] = ()
    places: tuple[Place | None, ...] = ()

    def __len__(self) -> int:
        return len(self.features)

    @property
    def shape(self) -> FeatureShape:
        return shape_of(self.encoders) if self.encoders else FeatureShape(*self.features.shape[1:])

    @property
    def groups(self) -> list[str]:
        return list(self.given_groups) or [""] * len(self)

    def all_views(self, row: int) -> Floats:
        """Return one clip's features as (views, steps, width), with the plain view first."""
        return np.concatenate([self.features[[row]], self.views[[row]][0]])

    def select(self, rows: Sequence[int]) -> Self:
        rows = list(rows)
        if len(rows) == len(self) and rows == list(range(len(self))):
            return self
        return replace(
            self,
            features=subset(self.features, rows),
            views=subset(self.views, rows),
            ids=[self.ids[row] for row in rows],
            labels=[self.labels[row] for row in rows],
            splits=[self.splits[row] for row in rows],
            hashes=[self.hashes[row] for row in rows],
            clips=tuple(self.clips[row] for row in rows if self.clips),
            seconds=tuple(self.seconds[row] for row in rows if self.seconds),
            given_groups=tuple(self.given_groups[row] for row in rows if self.given_groups),
            places=tuple(self.places[row] for row in rows if self.places),
        )


def read_header(archive: zipfile.ZipFile, name: str) -> Header:
    try:
        with archive.open(name) as member:
            declared = HEADER_READERS[np.lib.format.read_magic(member)](member)
            return Header(archive.getinfo(name), *declared, member.tell())
    except (KeyError, ValueError, RuntimeError):  # RuntimeError: encrypted, or unknown compression.
        key = name.removesuffix(".npy")
        raise ValueError(f"{key!r} is damaged, or not a NumPy array; write it again") from None


def subset(rows: Rows, chosen: list[int]) -> Rows:
    return rows[chosen] if isinstance(rows, np.ndarray) else replace(rows, rows=rows.rows[chosen])


def mapped(function: Callable[[Floats], Floats], rows: Rows) -> Rows:
    """Apply a function that keeps the shape to rows as they are read, so that none are copied."""
    return ComputedRows(lambda chosen: function(rows[chosen]), rows.shape[1:], np.arange(len(rows)))


def rows_by_class(data: FeatureSet) -> dict[str, Ints]:
    """Return each class's row indices, sorted by the clips' names."""
    rows = defaultdict(list)
    for row in sorted(range(len(data)), key=data.ids.__getitem__):
        rows[data.labels[row]].append(row)
    return {name: np.array(own) for name, own in rows.items()}
