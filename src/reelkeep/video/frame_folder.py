"""A folder of pictures as a clip."""

from pathlib import Path

from PIL import Image, ImageOps

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.video.doubts import STILL
from reelkeep.video.frame_order import in_order, order_doubts
from reelkeep.video.pictures import frame_numbers, open_picture, rendered
from reelkeep.video.rendering import Rendering
from reelkeep.video.sample import Sample

FRAME_SUFFIXES = {
    *(".avif", ".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
}
# These are often previews or originals of other pictures, so they are frames only on their own.
OTHER_PICTURE_SUFFIXES = {
    *(".gif", ".heic", ".heif", ".jxl", ".pbm", ".pfm", ".pnm", ".dpx", ".exr"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
}


def is_image(path: Path) -> bool:
    known = path.suffix.lower() in FRAME_SUFFIXES or path.suffix.lower() in OTHER_PICTURE_SUFFIXES
    return known and not path.name.startswith(".")


def frame_files(folder: Path) -> list[Path]:
    files = list(filter(is_image, folder.iterdir()))
    if not files:
        raise VideoError(folder, "a folder with no pictures in it")
    return in_order([file for file in files if file.suffix.lower() in FRAME_SUFFIXES] or files)


def read_folder(folder: Path, positions: Floats, rendering: Rendering) -> Sample:
    """Read the pictures at `positions` (0 to 1), all resized to match the folder's first."""
    files = frame_files(folder)
    doubts = list(order_doubts(folder, files)) if files[1:] else [STILL]
    pictures = (_upright(files[n]) for n in frame_numbers(positions, len(files)))
    full = _upright(files[0]).size
    return rendered(folder, pictures, len(positions), full, rendering).doubted(*doubts)


def _upright(file: Path) -> Image.Image:
    with open_picture(file, file.parent) as stored:
        return ImageOps.exif_transpose(stored)
