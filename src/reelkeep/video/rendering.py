"""What is done to a frame once it is upright: a region is cut, levels are set, and it shrinks."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import VideoError
from reelkeep.core.spec import Levels, Region


@dataclass(frozen=True)
class Sample:
    """`damage` says what is wrong with a clip that could be read only in part.

    `doubts` say how a sound clip may differ from what the user meant. `seconds` is the duration
    that the frames were spread over, or None for a clip without a clock, such as a frame folder.
    """

    frames: list[Pixels]
    damage: str | None = None
    seconds: float | None = None
    doubts: tuple[str, ...] = ()

    def doubted(self, *doubts: str) -> Self:
        return replace(self, doubts=(*self.doubts, *doubts))


# Automatic levels ignore this percentage of pixels at each end, such as a sensor's dead ones.
OUTLIER_PERCENT = 0.1
# Both black and white drawings show on this grey.
BACKDROP = (128, 128, 128, 255)


class Rendering(NamedTuple):
    """With `side`, larger frames are scaled down until their short side has that many pixels."""

    side: int | None = None
    region: Region | None = None
    levels: Levels | None = None

    @property
    def needs_full_frames(self) -> bool:
        return bool(self.region or self.levels)

    def apply(self, name: object, values: NDArray[Any]) -> Pixels:
        """Render a full frame. It is 8-bit RGB, or with `levels` may be grey of any depth."""
        if self.region:
            left, top, right, bottom = region_box(name, self.region, *values.shape[1::-1])
            values = values[top:bottom, left:right]
        image = Image.fromarray(_levelled(values, self.levels) if self.levels else values)
        size = fitted(*image.size, self.side)
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC).convert("RGB"))


PLAIN = Rendering()


def fitted(width: int, height: int, side: int | None) -> tuple[int, int]:
    """Return the size scaled down, if needed, so that its short side is at most `side`."""
    short = min(width, height)
    if side is None or short <= side:
        return width, height
    return round(width * side / short), round(height * side / short)


def region_box(name: object, region: Region, width: int, height: int) -> tuple[int, int, int, int]:
    """Return a region's left, top, right and bottom edge in the pixels of a frame."""
    x, y, across, down = region
    scale = (width, height) * 2 if max(region) <= 1 else (1,) * 4
    edges = zip((x, y, x + across, y + down), scale, strict=True)
    left, top, right, bottom = (round(edge * side) for edge, side in edges)
    if not (left < right <= width and top < bottom <= height):
        raise VideoError(
            name,
            f"the region {','.join(f'{each:g}' for each in region)} does not fit its frames of "
            f"{width} x {height}; give X,Y,W,H inside them, in pixels or in fractions of 1",
        )
    return left, top, right, bottom


def on_backdrop(rgba: Image.Image) -> Image.Image | None:
    """Return a partly transparent picture as RGB on grey, or else None.

    Alpha that is zero everywhere is taken for an unused channel, as screen recorders leave it.
    """
    alpha = np.asarray(rgba.getchannel("A"))
    if alpha.min() == 255 or alpha.max() == 0:
        return None
    return Image.alpha_composite(Image.new("RGBA", rgba.size, BACKDROP), rgba).convert("RGB")


def _levelled(values: NDArray[Any], levels: Levels) -> Pixels:
    values = values.astype(np.float32)
    if levels != "auto":
        low, high = levels
    elif (finite := values[np.isfinite(values)]).size:
        low, high = np.percentile(finite, [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT]).tolist()
    else:
        low = high = 0
    scaled = np.nan_to_num((values - low) * (255 / (high - low) if high > low else 0))
    pixels: Pixels = scaled.clip(0, 255).round().astype(np.uint8)
    return pixels
