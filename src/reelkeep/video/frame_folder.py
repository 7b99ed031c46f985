"""A folder of pictures as a clip, in the order of their names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations, pairwise
from pathlib import Path

from PIL import Image, ImageOps

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.core.text import listed
from reelkeep.video.doubts import STILL
from reelkeep.video.pictures import frame_numbers, open_picture, rendered
from reelkeep.video.rendering import Rendering, Sample

NUMBER, DECIMAL = re.compile(r"([0-9]+)"), re.compile(r"(?<![0-9.])([0-9]+)\.([0-9]+)(?![0-9.])")
MOST_SERIES_COMPARED = 8
RENAME = "name the frames 1, 2, 3 and so on"

Series = dict[str, set[tuple[int, ...]]]  # For each pattern of names, the numbers in them.

FRAME_SUFFIXES = {
    *(".avif", ".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
}
# These are often previews or originals of other pictures, so they are frames only on their own.
OTHER_PICTURE_SUFFIXES = {
    *(".gif", ".heic", ".heif", ".jxl", ".pbm", ".pfm", ".pnm", ".dpx", ".exr"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
}


def read_folder(folder: Path, positions: Floats, rendering: Rendering) -> Sample:
    """Read the pictures at `positions` (0 to 1), all resized to match the folder's first."""
    files = frame_files(folder)
    doubts = list(_order_doubts(folder, files)) if files[1:] else [STILL]
    pictures = (_upright(files[n]) for n in frame_numbers(positions, len(files)))
    full = _upright(files[0]).size
    return rendered(folder, pictures, len(positions), full, rendering).doubted(*doubts)


def frame_files(folder: Path) -> list[Path]:
    files = list(filter(is_image, folder.iterdir()))
    if not files:
        raise VideoError(folder, "a folder with no pictures in it")
    return _in_order([file for file in files if file.suffix.lower() in FRAME_SUFFIXES] or files)


def is_image(path: Path) -> bool:
    known = path.suffix.lower() in FRAME_SUFFIXES or path.suffix.lower() in OTHER_PICTURE_SUFFIXES
    return known and not path.name.startswith(".")


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """Return a sort key that puts 2.jpg before 10.jpg."""
    parts = NUMBER.split(path.name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def _in_order(files: Sequence[Path]) -> list[Path]:
    """Sort by the numbers in the names. Times such as 100.04 and 100.2 count as decimals."""
    ordered = sorted(files, key=natural_key)
    parts = _decimals(ordered)
    if any(len(fraction) > 1 and fraction.startswith("0") for _, fraction in parts):
        return _by_decimals(ordered, parts)
    # Names such as 0.6 and 0.12 may also be a second and a frame, which are uneven as decimals.
    steps = [b - a for a, b in pairwise(sorted(Decimal(".".join(each)) for each in parts))]
    if len({whole for whole, _ in parts}) > 1 and 2 * max(steps) <= 3 * min(steps):
        return _by_decimals(ordered, parts)
    return ordered


def _order_doubts(folder: Path, files: Sequence[Path]) -> Iterator[str]:
    """Yield doubts about the order of `files`. Series that share their numbers are refused."""
    series: Series = defaultdict(set)
    for file in files:
        pieces = NUMBER.split(file.stem.casefold())
        series["#".join(pieces[::2]) + file.suffix.lower()].add(tuple(map(int, pieces[1::2])))
    names = sorted(series, key=lambda name: -len(series[name]))
    for pair in combinations(names[:MOST_SERIES_COMPARED], 2):
        longer, shorter = (series[name] for name in pair)
        if len(longer & shorter) > max(len(shorter) / 2, 1):
            raise VideoError(
                folder,
                f"it holds several series of pictures ({listed(names, 4)}), which would be mixed; "
                "keep one series in each folder",
            )
    if sum(a.suffix.lower() != b.suffix.lower() for a, b in pairwise(files)) > max(
        len(files) / 4, 2
    ):
        yield (
            f"its pictures alternate between types ({listed(names, 4)}), as if there were several "
            "series; keep one in each folder"
        )
    elif parts := _decimals(files):
        if _by_decimals(files, parts) != files:
            yield f"it is unclear whether names such as {files[-1].name} are decimals; {RENAME}"
    elif len({Path(name).stem for name in names}) > 1 and any("#" in name for name in names):
        yield (
            f"its pictures are named in several ways ({listed(names, 4)}), and all are taken for "
            f"frames, in the order of their names; remove the others, or {RENAME}"
        )
    elif _is_grid(series[names[0]]):
        yield (
            f"the numbers in {files[0].name} repeat as if there were several series of pictures, "
            f"as from two cameras; keep one in each folder, or {RENAME}"
        )


def _decimals(files: Sequence[Path]) -> list[tuple[str, str]]:
    """Return the digits round the point in each name, or nothing unless all may be decimals.

    Fractions of several lengths are written without a last zero, so 7.10 beside 7.9 is a count.
    """
    matches = [DECIMAL.search(file.stem) for file in files]
    if not (first := next(filter(None, matches), None)):
        return []
    before, after = map(re.escape, (first.string[: first.start()], first.string[first.end() :]))
    pattern = re.compile(rf"{before}([0-9]+)(?:\.([0-9]+))?{after}")
    parts = [(own[1], own[2] or "0") for file in files if (own := pattern.fullmatch(file.stem))]
    fractions = {fraction for _, fraction in parts}
    counts = len(set(map(len, fractions))) > 1 and any(re.match(r".+0$", f) for f in fractions)
    return parts if len(parts) == len(files) and not counts else []


def _by_decimals(files: Sequence[Path], parts: list[tuple[str, str]]) -> list[Path]:
    values = dict(zip(files, (Decimal(".".join(each)) for each in parts), strict=False))
    return sorted(files, key=lambda file: values.get(file, 0))


def _is_grid(numbers: set[tuple[int, ...]]) -> bool:
    """Return whether two of the numbers vary, and occur in nearly every combination."""
    counts = [count for column in zip(*numbers, strict=True) if (count := len(set(column))) > 1]
    return len(counts) == 2 and len(numbers) >= 0.9 * counts[0] * counts[1]


def _upright(file: Path) -> Image.Image:
    with open_picture(file, file.parent) as stored:
        return ImageOps.exif_transpose(stored)
