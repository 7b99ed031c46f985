"""Telling apart what a Python caller gives as clips: paths, and frames in memory."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from reelkeep.core.errors import DataError
from reelkeep.data.clips import Clip
from reelkeep.video.frame_array import as_frames


def paths_and_arrays(inputs: Any, name: str) -> list[Path | Clip]:
    """Split the inputs into single ones. The arrays among them are called `name[0]` and so on."""
    if isinstance(inputs, str | os.PathLike) or _axes(inputs) in (2, 3, 4):
        given = [inputs]
    elif isinstance(inputs, Iterable):
        given = list(inputs)
    else:
        raise DataError(f"A clip is a path or an array of frames, not a {type(inputs).__name__}.")
    if given and all(_axes(each) == 3 for each in given) and _axes(inputs) != 3:
        given = [given]  # These are the frames of one clip.
    return [_one(each, f"{name}[{number}]") for number, each in enumerate(given)]


def _one(given: Any, name: str) -> Path | Clip:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    return Clip(Path(name), frames=as_frames(name, given))


def _axes(value: Any) -> int | None:
    """Count the axes of an array, a tensor or a picture."""
    return 3 if isinstance(value, Image.Image) else getattr(value, "ndim", None)
