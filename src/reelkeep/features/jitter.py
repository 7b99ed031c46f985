"""TSN's augmentation, which is drawn afresh at every training step."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from reelkeep.backbones.framing import fit_frame
from reelkeep.core.arrays import Pixels
from reelkeep.core.spec import FeatureSpec

SCALES = 1, 0.875, 0.75, 0.66
# A crop's width and height, as shares of the frame. They are at most one scale apart.
CROPS = [(a, b) for n, a in enumerate(SCALES) for b in SCALES[max(n - 1, 0) : n + 2]]


def jittered(
    frames: Sequence[Pixels] | Pixels, spec: FeatureSpec, random: np.random.Generator, mirror: bool
) -> Pixels:
    """Give a clip's frames one random crop and, with `mirror`, mirror every other clip.

    The frames may have any size. The result is uint8 (frames, size, size, 3).
    """
    images = [Image.fromarray(frame) for frame in frames]
    if spec.framing == "pad":
        images = [Image.fromarray(fit_frame(image, spec)) for image in images]
    whole = np.array(images[0].size)
    sides = np.array(CROPS[random.integers(len(CROPS))])
    sides = sides * (whole.min() if spec.framing == "crop" else whole)
    start = random.random(2) * (whole - sides)
    corners, setup = np.array([start, start + sides]) / whole, spec.preprocessing

    def cropped(image: Image.Image) -> Pixels:
        left, top, right, bottom = (corners.clip(0, 1) * image.size).ravel().tolist()
        sizes, box = (setup.size, setup.size), (left, top, right, bottom)
        return np.asarray(image.resize(sizes, Image.Resampling(setup.resample), box))

    clip = np.stack(list(map(cropped, images)))
    return clip[:, :, ::-1].copy() if mirror and random.random() < 0.5 else clip
