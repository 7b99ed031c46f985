"""A folder of pictures as a clip."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from reelkeep.core.arrays import Floats, Ints, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video.display import fitted
from reelkeep.video.limits import check_frame_size, check_sample_size, too_large

IMAGE_SUFFIXES = {
    ".avif",
    ".jfif",
    ".jpe",
    ".jp2",
    ".tga",
    ".bmp",
    ".jpeg",
    ".jpg",
    ".png",
    ".ppm",
    ".pgm",
    ".tif",
    ".tiff",
    ".webp",
}


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """Return a sort key that puts 2.jpg before 10.jpg."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def frame_files(folder: Path) -> list[Path]:
    files = sorted(filter(is_image, folder.iterdir()), key=natural_key)
    if not files:
        raise VideoError(folder, "a folder with no pictures in it")
    return files


def frame_numbers(positions: Floats, count: int) -> Ints:
    numbers: Ints = np.minimum((positions * count + 1e-9).astype(int), count - 1)
    return numbers


def read_folder(folder: Path, positions: Floats, side: int | None = None) -> list[Pixels]:
    """Read the pictures at `positions` (0 to 1), all resized to match the folder's first."""
    files = frame_files(folder)
    full = _open(files[0]).size
    size = fitted(*full, side)
    check_sample_size(folder, len(positions), *size)
    method = Image.Resampling.BILINEAR if size == full else Image.Resampling.BICUBIC
    numbers = frame_numbers(positions, len(files))
    return [np.asarray(_open(files[n]).resize(size, method)) for n in numbers]


def _open(file: Path) -> Image.Image:
    try:
        with Image.open(file) as stored:
            check_frame_size(file, *stored.size)
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16"):  # `convert` would clip these values, not scale them.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGB")
    except VideoError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large(file) from None
    except (OSError, ValueError, SyntaxError) as error:
        raise VideoError(file.parent, f"its frame {file.name} cannot be read ({error})") from None
