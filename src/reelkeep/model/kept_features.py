"""The clips' features that a model keeps. They lie in pieces, which are read only when needed."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from reelkeep.core.arrays import Arrays, Floats
from reelkeep.core.errors import ModelBusyError, ModelError
from reelkeep.model.manifest import damaged

# Adding a clip rewrites at most this much, and removing one about as much.
PIECE_BYTES = 2**23
# A vector whose largest value is within these bounds keeps its direction in float16.
HALF_RANGE = 2**-7, 2**15


def rounded(features: Floats) -> Floats:
    """Round features (..., width) to float16's precision, but for vectors outside its range.

    A model learns from the rounded values, so that the kept ones take a clip out exactly.
    """
    largest = np.abs(features).max(-1, keepdims=True)
    fits = (HALF_RANGE[0] <= largest) & (largest <= HALF_RANGE[1])
    with np.errstate(over="ignore"):
        half = features.astype(np.float16)
    return np.where(fits, half, features).astype(np.float32, copy=False)


def compact(features: Floats) -> Floats:
    """Return the same values, in float16 if that loses nothing."""
    with np.errstate(over="ignore"):
        half = features.astype(np.float16)
    return half if np.array_equal(half, features) else np.array(features, np.float32)


class _Size(NamedTuple):
    views: int  # With the plain one.
    bytes: int


class _Piece(NamedTuple):
    """A file, and those of its clips that are still wanted. It is `whole` if all of them are."""

    path: Path
    keys: frozenset[str]
    whole: bool = True


@dataclass(frozen=True)
class KeptFeatures:
    """Each clip's features (views, steps, width), by its `features_key`.

    The values never change. Saving only adds to the places in which they can be found, so a model
    that was saved to a folder works on if either that one or its first folder goes.
    """

    _sizes: dict[str, _Size] = field(default_factory=dict)
    _in_memory: Arrays = field(default_factory=dict)
    _pieces: list[_Piece] = field(default_factory=list)

    @classmethod
    def of(cls, features: Iterable[tuple[str, Floats]]) -> Self:
        arrays = {key: compact(values) for key, values in features}
        return cls({key: _Size(len(own), own.nbytes) for key, own in arrays.items()}, arrays)

    @classmethod
    def in_files(cls, paths: Iterable[Path]) -> Self:
        """Read only the files' headers. A file's hash is checked when its values are first read."""
        sizes: dict[str, _Size] = {}
        pieces = []
        for path in paths:
            try:
                with safe_open(path, "numpy") as file:
                    own = {key: _size_of(file.get_slice(key)) for key in file.keys()}  # noqa: SIM118
            except FileNotFoundError:
                raise _damaged(path, "is missing") from None
            except SafetensorError:
                raise _damaged(path, "is cut off or was changed") from None
            sizes |= own
            pieces.append(_Piece(path.absolute(), frozenset(own)))
        return cls(sizes, {}, pieces)

    def __contains__(self, key: str) -> bool:
        return key in self._sizes

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    def __or__(self, other: Self) -> Self:
        """Add the clips of `other` that this lacks."""
        added = other.only(key for key in other if key not in self)
        return type(self)(
            self._sizes | added._sizes,
            self._in_memory | added._in_memory,
            self._pieces + added._pieces,
        )

    @property
    def nbytes(self) -> int:
        return sum(size.bytes for size in self._sizes.values())

    def views(self, key: str) -> int:
        return self._sizes[key].views

    def only(self, keys: Iterable[str]) -> Self:
        """Keep those of the keys that it has."""
        wanted = set(keys)
        return type(self)(
            {key: size for key, size in self._sizes.items() if key in wanted},
            {key: values for key, values in self._in_memory.items() if key in wanted},
            [
                _Piece(piece.path, own, piece.whole and own == piece.keys)
                for piece in self._pieces
                if (own := piece.keys & wanted)
            ],
        )

    def read(self, keys: Sequence[str]) -> list[Floats]:
        """Return the clips' features as they are stored, in float16 or float32."""
        found = {key: self._in_memory[key] for key in keys if key in self._in_memory}
        for piece in self._pieces:
            if own := piece.keys.intersection(key for key in keys if key not in found):
                with suppress(FileNotFoundError):  # A later piece may have replaced it.
                    found |= _read(piece.path, own)
        if missing := set(keys) - found.keys():
            folder = next(piece.path.parents[1] for piece in self._pieces if piece.keys & missing)
            raise ModelBusyError(
                "it was changed or moved since it was loaded, and the features that it kept are "
                "needed.",
                "Load the model again.",
                input=folder,
            )
        return [found[key] for key in keys]

    def write(self, folder: Path, write_file: Callable[[bytes], Path]) -> list[str]:
        """Store the features as files in `folder`, and return the files' hashes.

        The full pieces that are there already stay. `write_file` stores the content of a new one.
        """
        there = [piece for piece in self._pieces if piece.whole and piece.path.exists()]
        there = [piece for piece in there if piece.path.parent.resolve() == folder.resolve()]
        left, hashes = dict(self._sizes), []
        for piece in sorted(there, key=lambda piece: -len(piece.keys)):
            full = sum(self._sizes[key].bytes for key in piece.keys) >= PIECE_BYTES
            if piece.keys <= left.keys() and (full or len(piece.keys) == len(left)):
                hashes.append(piece.path.stem)
                for key in piece.keys:
                    del left[key]
        for keys in _in_pieces(left):
            path = write_file(safetensors.numpy.save(dict(zip(keys, self.read(keys), strict=True))))
            self._pieces.append(_Piece(path.absolute(), frozenset(keys)))
            hashes.append(path.stem)
        return sorted(hashes)


def _in_pieces(sizes: dict[str, _Size]) -> Iterator[list[str]]:
    keys, total = [], 0
    for key, size in sizes.items():
        keys.append(key)
        if (total := total + size.bytes) >= PIECE_BYTES:
            yield keys
            keys, total = [], 0
    if keys:
        yield keys


def _size_of(entry: Any) -> _Size:
    shape = entry.get_shape()
    return _Size(shape[0], math.prod(shape) * (2 if entry.get_dtype() == "F16" else 4))


def _read(path: Path, keys: Iterable[str]) -> Arrays:
    _require_intact(path, path.stat().st_mtime_ns)
    with safe_open(path, "numpy") as file:
        return {key: file.get_tensor(key) for key in keys}


@lru_cache(2**14)
def _require_intact(path: Path, modified: int) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != path.stem:
            raise _damaged(path, "is cut off or was changed")


def _damaged(path: Path, fault: str) -> ModelError:
    return damaged(path.parents[1], f"{path.parent.name}/{path.name} {fault}")
