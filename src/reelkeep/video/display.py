"""From stored pixels to the picture that a player shows."""

from dataclasses import dataclass
from typing import Self

import av
import numpy as np

from reelkeep.core.arrays import Pixels


@dataclass(frozen=True)
class Display:
    """Scale to `width` x `height`, then swap the axes, then flip them."""

    width: int
    height: int
    swap: bool
    flip_x: bool
    flip_y: bool

    @classmethod
    def of(cls, stream: av.VideoStream, first: av.VideoFrame) -> Self:
        """The first frame sets the size of all, also in a stream whose resolution changes."""
        width = max(round(first.width * (stream.sample_aspect_ratio or 1)), 1)
        # `frame.rotation` reads a mirror as a half turn. The matrix tells them apart: it shows
        # the stored pixel (x, y) at (a x + c y, b x + d y).
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        swap = abs(int(b)) > abs(int(a))
        x_sign, y_sign = (c, b) if swap else (a, d)
        return cls(width, first.height, swap, bool(x_sign < 0), bool(y_sign < 0))

    def show(self, frame: av.VideoFrame) -> Pixels:
        rgb = frame.reformat(self.width, self.height, "rgb24", threads=1)
        pixels = rgb.to_ndarray().astype(np.uint8, copy=False)
        if self.swap:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
