"""Animated pictures and stacks of pages as clips."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.video.limits import check_frame_size
from reelkeep.video.pictures import open_picture, rendered
from reelkeep.video.rendering import Rendering
from reelkeep.video.sample import Sample

# Of the first three, FFmpeg reads one page or none. The others are read as video.
PAGED_SUFFIXES = {".tif", ".tiff", ".webp"}
ANIMATED_SUFFIXES = PAGED_SUFFIXES | {".avif", ".gif", ".png"}


def is_animation(path: Path) -> bool:
    """Return whether a picture has several frames. A photo's thumbnail is not one."""
    if path.suffix.lower() not in ANIMATED_SUFFIXES or not path.is_file():
        return False
    try:
        with open_picture(path, path) as picture:
            size = picture.size
            if not getattr(picture, "is_animated", False) or picture.format == "MPO":
                return False
            if picture.format == "TIFF":
                picture.seek(1)
            return picture.size == size
    except VideoError:  # A broken GIF counts as a clip, so that its fault is reported.
        return path.suffix.lower() == ".gif"


def is_paged(path: Path) -> bool:
    """Return whether a file is an animation that must be read with `read_pages`."""
    return path.suffix.lower() in PAGED_SUFFIXES and is_animation(path)


def read_pages(path: Path, positions: Floats, rendering: Rendering) -> Sample:
    """Read the pages at `positions` (0 to 1). Those of a TIFF stack all last equally long."""
    with open_picture(path, path) as file:
        full = ImageOps.exif_transpose(file).size
        ends = np.cumsum(list(map(_duration, ImageSequence.Iterator(file))))
        numbers = np.searchsorted(ends[:-1], positions * ends[-1] + 1e-9, side="right")

        def pages() -> Iterator[Image.Image]:
            for number in numbers.tolist():
                file.seek(number)
                check_frame_size(path, *file.size)
                yield ImageOps.exif_transpose(file)

        return rendered(path, pages(), len(positions), full, rendering)


def _duration(page: Image.Image) -> float:
    if page.format == "WEBP":
        page.load()  # Pillow learns the duration only then.
    return float(page.info.get("duration") or 1)
