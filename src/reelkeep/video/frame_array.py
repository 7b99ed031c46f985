"""Frames in memory as a clip."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video.limits import check_frame_size
from reelkeep.video.pictures import frame_numbers, rendered
from reelkeep.video.rendering import Rendering
from reelkeep.video.sample import Sample

EXPECTED = "Give RGB frames as uint8, of shape (frames, height, width, 3)"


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
