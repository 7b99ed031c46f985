"""Clips that are no video file: frames in memory, animated pictures and stacks of pages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from reelkeep.core.arrays import Floats, Ints, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video import doubts
from reelkeep.video.container import check_frame_size, check_sample_size, too_large
from reelkeep.video.rendering import Rendering, Sample, fitted, on_backdrop

EXPECTED = "Give RGB frames as uint8, of shape (frames, height, width, 3)"

# Of the first three, FFmpeg reads one page or none. The others are read as video.
PAGED_SUFFIXES = {".tif", ".tiff", ".webp"}
ANIMATED_SUFFIXES = PAGED_SUFFIXES | {".avif", ".gif", ".png"}


def as_frames(name: str, given: Any) -> Pixels:
    """Refuse what would have to be guessed: the range of the values, or the order of the axes."""
    if isinstance(given, list | tuple):  # An HSV picture has three channels too.
        modes = {each.mode for each in given if isinstance(each, Image.Image)} - {"RGB"}
        if modes:
            raise VideoError(name, f"its pictures are {min(modes)}. {EXPECTED}.")
    try:
        frames = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:  # As for a tensor on a GPU.
        cause = str(error).partition(". ")[0]
        raise VideoError(name, f"it is not one array ({cause}). {EXPECTED}.") from None
    if frames.ndim != 4 or frames.shape[-1] != 3 or not frames.size:
        raise VideoError(name, f"its shape is {frames.shape}. {EXPECTED}.")
    if frames.dtype != np.uint8:
        raise VideoError(name, f"its values are {frames.dtype}. {EXPECTED}, from 0 to 255.")
    check_frame_size(name, frames.shape[2], frames.shape[1])
    return frames


def sample_frames(name: Path, frames: Pixels, positions: Floats, rendering: Rendering) -> Sample:
    """Take the frames at `positions` (0 to 1), exactly as from a frame folder."""
    pictures = (Image.fromarray(frames[n]) for n in frame_numbers(positions, len(frames)))
    return rendered(name, pictures, len(positions), (frames.shape[2], frames.shape[1]), rendering)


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


@contextmanager
def open_picture(file: Path, clip: Path) -> Iterator[Image.Image]:
    """Open a picture of a clip, and turn Pillow's errors into `VideoError`."""
    try:
        with Image.open(file) as stored:
            check_frame_size(file, *stored.size)
            yield stored
    except VideoError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large(file) from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        frame = "" if file == clip else f"its frame {file.name} "
        raise VideoError(clip, f"{frame}cannot be read ({error})") from None


def rendered(
    name: Path, pictures: Iterable[Image.Image], count: int, full: tuple[int, int], how: Rendering
) -> Sample:
    """Render `count` pictures, each as if it had the size `full`."""
    size = fitted(*full, how.side)
    check_sample_size(name, count, *size)
    size = full if how.needs_full_frames else size
    method = Image.Resampling.BILINEAR if size == full else Image.Resampling.BICUBIC
    frames: list[Pixels] = []
    bits, clipped = 0, False
    for picture in pictures:
        depth = 16 if picture.mode.startswith("I;16") else 32 * (picture.mode in ("I", "F"))
        bits = max(bits, depth)
        clipped = clipped or (depth == 32 and np.asarray(picture).max() > 255)
        if depth and how.levels:
            picture = Image.fromarray(np.asarray(picture, np.float32))
        else:
            picture = _as_rgb(picture)
        values = np.asarray(picture.resize(size, method))
        frames.append(how.apply(name, values) if how.needs_full_frames else values)
    if how.levels:
        return Sample(frames)
    if clipped:
        return Sample(frames, doubts=(f"its 32-bit values are cut off at 255; {doubts.LEVELS}",))
    return Sample(frames, doubts=tuple(doubts.about_levels(frames, bits)))


def frame_numbers(positions: Floats, count: int) -> Ints:
    numbers: Ints = np.minimum((positions * count + 1e-9).astype(int), count - 1)
    return numbers


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I;16"):  # `convert` would clip these values, not scale them.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    shown = on_backdrop(picture.convert("RGBA")) if picture.has_transparency_data else None
    return shown or picture.convert("RGB")


def _duration(page: Image.Image) -> float:
    if page.format == "WEBP":
        page.load()  # Pillow learns the duration only then.
    return float(page.info.get("duration") or 1)
