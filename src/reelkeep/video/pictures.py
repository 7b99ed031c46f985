"""Reading pictures with Pillow, and rendering them as the frames of a clip."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Floats, Ints, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video import doubts
from reelkeep.video.limits import check_frame_size, check_sample_size, too_large
from reelkeep.video.rendering import Rendering, fitted, on_backdrop
from reelkeep.video.sample import Sample


def frame_numbers(positions: Floats, count: int) -> Ints:
    numbers: Ints = np.minimum((positions * count + 1e-9).astype(int), count - 1)
    return numbers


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


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I;16"):  # `convert` would clip these values, not scale them.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    shown = on_backdrop(picture.convert("RGBA")) if picture.has_transparency_data else None
    return shown or picture.convert("RGB")
