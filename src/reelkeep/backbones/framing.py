"""Fitting a frame of any shape into the encoder's square.

This is done here, with Pillow, because transformers' processors resize differently depending on
whether torchvision is installed.
"""

from typing import Protocol

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Pixels
from reelkeep.core.spec import Framing, Preprocessing


class Fitting(Protocol):
    """The part of a feature spec that says how a frame is fitted."""

    @property
    def framing(self) -> Framing: ...

    @property
    def preprocessing(self) -> Preprocessing: ...


def scaled_size(width: int, height: int, spec: Fitting) -> tuple[int, int]:
    """A frame's size before it is cropped or padded to the square, about its centre."""
    setup = spec.preprocessing
    if spec.framing == "squash":
        return setup.size, setup.size
    if spec.framing == "crop":
        short = min(width, height)
        return setup.resize * width // short, setup.resize * height // short
    long = max(width, height)
    return max(round(setup.size * width / long), 1), max(round(setup.size * height / long), 1)


def fit_frame(image: Image.Image, spec: Fitting) -> Pixels:
    """Returns uint8 of shape (size, size, 3). Padding is black, as in letterboxed footage."""
    size, (width, height) = spec.preprocessing.size, scaled_size(*image.size, spec)
    image = image.resize((width, height), Image.Resampling(spec.preprocessing.resample))
    left, top = int((width - size) / 2), int((height - size) / 2)
    return np.asarray(image.crop((left, top, left + size, top + size)))
