"""Reading, validating and writing feature files (.npz)."""

import hashlib
import json
import logging
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from reelkeep.core.arrays import Arrays, Floats
from reelkeep.core.errors import DataError
from reelkeep.core.files import atomic_write
from reelkeep.core.machine import memory_bytes
from reelkeep.core.spans import Place
from reelkeep.core.spec import FeatureSpec, shape_of
from reelkeep.core.text import byte_size
from reelkeep.data.clips import MOST_CLIPS, SPLIT_NAMES, class_name
from reelkeep.data.feature_set import FeatureSet, Header, StoredRows, read_header

log = logging.getLogger(__name__)

# docs/reference/limits.md states the same limits.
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

# The large arrays, and what each of their axes counts.
AXES = {
    "features": ("clips", "frames", "width"),
    "views": ("clips", "views", "frames", "width"),
}
SCALAR_KEYS = ("spec", "format_version")

FORMAT_VERSION = 2
SPECS: TypeAdapter[FeatureSpec | list[FeatureSpec]] = TypeAdapter(FeatureSpec | list[FeatureSpec])
Rows = Floats | StoredRows  # A file gives no computed rows.
# No other program's file has arrays of these names. Together, they give each clip's `Place`.
PLACES, PIECES = "reelkeep_places", "reelkeep_pieces"
PLACE: TypeAdapter[Place | None] = TypeAdapter(Place | None)
COLUMNS = ("ids", "labels", "splits", "hashes", "groups", "seconds", PLACES, PIECES)
OTHER_KEYS = (*COLUMNS, *SCALAR_KEYS)
# Encoders give values below a few hundred. Far larger ones overflow when they are squared.
LARGEST_VALUE = 1e9


def read_feature_file(path: Path) -> FeatureSet:
    """Read a feature file and check every value. A large file's features then stay on disk."""
    try:
        return _parse(str(path), *_load(path))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"damaged ({error}).", "Write it again.", input=path) from None
    except ValueError as error:
        raise DataError(f"{error}.", input=path) from None
    except MemoryError:
        raise DataError(
            "too large for the free memory.", "Write it with numpy.savez, uncompressed.", input=path
        ) from None


def write_feature_file(path: Path, data: FeatureSet) -> None:
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "features": data.features[:]}
    columns = {"ids": data.ids, "labels": data.labels, "splits": data.splits, "hashes": data.hashes}
    columns["groups"] = data.groups
    arrays |= {key: np.array(values) for key, values in columns.items() if any(values)}
    if data.views.shape[1]:
        arrays["views"] = data.views[:]
    if any(data.seconds):
        arrays["seconds"] = np.array(data.seconds)
    if any(data.places):
        arrays[PLACES] = np.array([json.dumps(place and place[:3]) for place in data.places])
        arrays[PIECES] = np.array([json.dumps(place and place[3:]) for place in data.places])
    if specs := data.encoders:
        arrays["spec"] = SPECS.dump_json(list(specs) if specs[1:] else specs[0]).decode()
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def _load(path: Path) -> tuple[dict[str, Rows], Arrays]:
    with path.open("rb") as file:
        # NumPy detects the format from the first bytes, and would load a bare .npy of any size.
        if file.read(2) != b"PK" or not zipfile.is_zipfile(file):
            raise ValueError("not a NumPy .npz archive, or cut off; write it again")
    with np.load(path, allow_pickle=False) as archive:
        members = {key: f"{key}.npy" for key in (*AXES, *OTHER_KEYS)}
        members = {key: name for key, name in members.items() if name in archive.zip.namelist()}
        headers = {key: read_header(archive.zip, name) for key, name in members.items()}
        if "groups" in headers and headers["groups"].dtype.hasobject:
            log.warning("%s: its groups are not used: save them with .astype(str).", path)
            del headers["groups"], members["groups"]
        _check_sizes(headers, path.stat().st_size)
        try:
            bulk: dict[str, Rows] = {
                key: StoredRows.open(path, header) or archive[members[key]]
                for key, header in headers.items()
                if key in AXES
            }
            return bulk, {key: archive[members[key]] for key in OTHER_KEYS if key in members}
        except ValueError as error:
            raise ValueError(f"damaged ({error}); write it again") from None


def _check_sizes(headers: Mapping[str, Header], file_bytes: int) -> None:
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


def _parse(source: str, bulk: dict[str, Rows], arrays: Arrays) -> FeatureSet:
    version = arrays.get("format_version", np.array(FORMAT_VERSION))
    if version.tolist() not in (1, FORMAT_VERSION):
        raise ValueError(f"written by a newer reelkeep (format {version}); upgrade reelkeep")
    if "features" not in bulk:
        raise ValueError("no array named 'features'")
    features = bulk["features"]
    if len(features.shape) != 3 or 0 in features.shape:
        raise ValueError(f"'features' has shape {features.shape}, not clips x frames x width")
    count, *shape = features.shape
    views = bulk.get("views", np.empty((count, 0, *shape), np.float32))
    if len(views.shape) != 4 or [len(views), *views.shape[2:]] != [count, *shape]:
        raise ValueError(f"'views' has shape {views.shape}, not clips x views x frames x width")

    ids = _column(arrays, "ids", count) or [f"{source}[{row}]" for row in range(count)]
    labels = [class_name(label) for label in _column(arrays, "labels", count)]
    if "" in labels:
        raise ValueError(f"the label of {ids[labels.index('')]} is empty")
    splits = [split.strip().lower() for split in _column(arrays, "splits", count)]
    for split in sorted(set(splits) - SPLIT_NAMES.keys()):
        raise ValueError(f"'splits' holds {split!r}, not train, val or test")
    # Models store these hashes, so the way to compute them must never change.
    hashes = [
        hashlib.sha256(row.tobytes()).hexdigest() for row in _checked("features", features, ids)
    ]
    for _ in _checked("views", views, ids):
        pass
    return FeatureSet(
        source=source,
        features=_in_float32(features),
        views=_in_float32(views),
        ids=ids,
        labels=labels or [""] * count,
        splits=[SPLIT_NAMES[split] for split in splits] or [""] * count,
        hashes=_given_hashes(_column(arrays, "hashes", count)) or hashes,
        encoders=_encoders(str(arrays["spec"]), features) if "spec" in arrays else (),
        seconds=_seconds(arrays.get("seconds", np.empty(0)), count),
        given_groups=_groups(source, arrays, count),
        places=_places(_column(arrays, PLACES, count), _column(arrays, PIECES, count)),
    )


def _column(arrays: Arrays, key: str, count: int) -> list[str]:
    if key not in arrays:
        return []
    values = arrays[key]
    if values.shape != (count,):
        raise ValueError(f"{key!r} has shape {values.shape}, but there are {count} clips")
    if values.dtype.kind == "f":
        if not np.isfinite(values).all() or (values % 1).any():
            raise ValueError(f"{key!r} must hold text or whole numbers")
        values = values.astype(np.int64)
    return [v.decode() if isinstance(v, bytes) else str(v) for v in values.tolist()]


def _given_hashes(hashes: list[str]) -> list[str]:
    """Return the hashes if they look like the SHA-256 that `extract` writes, or else none.

    Another program may use an array of that name for something else.
    """
    ours = all(len(text) == 64 and not text.strip("0123456789abcdef") for text in hashes)
    return hashes if ours else []


def _groups(source: str, arrays: Arrays, count: int) -> tuple[str, ...]:
    """Another program may use an array of this name for something else, so that is no error."""
    try:
        return tuple(map(class_name, _column(arrays, "groups", count)))
    except ValueError as error:
        log.warning("%s: its groups are not used: %s.", source, error)
        return ()


def _seconds(values: Floats, count: int) -> tuple[float, ...]:
    """Return the values if they can be the clips' lengths in seconds, or else none."""
    ours = values.shape == (count,) and values.dtype.kind in "fiu"
    return (
        tuple(values.tolist()) if ours and np.isfinite(values).all() and values.min() >= 0 else ()
    )


def _places(places: list[str], pieces: list[str]) -> tuple[Place | None, ...]:
    try:
        pieces = pieces or ["[]"] * len(places)
        pairs = zip(map(json.loads, places), map(json.loads, pieces), strict=True)
        return tuple(PLACE.validate_python(place and place + piece) for place, piece in pairs)
    except (ValueError, TypeError):
        raise ValueError(f"its {PLACES!r} is damaged; extract the features again") from None


def _checked(key: str, values: Rows, ids: list[str]) -> Iterator[Floats]:
    """Yield each clip's values as float32, then raise ValueError if any were NaN or too large."""
    if values.dtype.kind not in "fiu":
        raise ValueError(f"{key!r} holds {values.dtype} values, not numbers")
    usable: list[bool] = []
    for piece in values.scan() if isinstance(values, StoredRows) else [values]:
        with np.errstate(over="ignore"):
            rows = piece.astype("<f4", copy=False)
        usable += (np.abs(rows) <= LARGEST_VALUE).all(tuple(range(1, rows.ndim))).tolist()
        yield from rows
    if bad := [name for name, fine in zip(ids, usable, strict=True) if not fine]:
        raise ValueError(
            f"{key!r} holds NaN, infinite or huge values in {len(bad)} of {len(ids)} clips "
            f"({', '.join(bad[:5])}{', ...' * (len(bad) > 5)}); remove or extract them again"
        )


def _in_float32(values: Rows) -> Rows:
    return values if isinstance(values, StoredRows) else values.astype(np.float32, copy=False)


def _encoders(text: str, features: Rows) -> tuple[FeatureSpec, ...]:
    try:
        parsed = SPECS.validate_json(text)
        specs = tuple(parsed) if isinstance(parsed, list) else (parsed,)
        shape = shape_of(specs)
    except ValueError:
        raise ValueError("its 'spec' is damaged, or was written by a newer reelkeep") from None
    if shape != features.shape[1:]:
        raise ValueError(f"'features' has shape {features.shape}, but its spec says {shape}")
    return specs
