"""Fitting a frame of any shape into the encoder's square.

This is done here, with Pillow, because transformers' processors resize differently depending on
whether torchvision is installed.
"""

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Pixels
from reelkeep.core.spec import FeatureSpec


def fit_frame(image: Image.Image, spec: FeatureSpec) -> Pixels:
    """Returns uint8 of shape (size, size, 3)."""
    setup = spec.preprocessing
    size, resample = setup.size, Image.Resampling(setup.resample)
    if spec.framing == "squash":
        return np.asarray(image.resize((size, size), resample))
    if spec.framing == "crop":
        width, height = (setup.resize * side // min(image.size) for side in image.size)
        left, top = (width - size) // 2, (height - size) // 2
        image = image.resize((width, height), resample)
        return np.asarray(image.crop((left, top, left + size, top + size)))
    width, height = (max(round(size * side / max(image.size)), 1) for side in image.size)
    canvas = Image.new("RGB", (size, size))  # Black bars, as in letterboxed footage.
    canvas.paste(
        image.resize((width, height), resample), ((size - width) // 2, (size - height) // 2)
    )
    return np.asarray(canvas)
