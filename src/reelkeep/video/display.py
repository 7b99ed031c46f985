"""Converting decoded frames to RGB as a player shows them: scaled, rotated and tone-mapped."""

from dataclasses import dataclass, field
from typing import Self

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import Interpolation, VideoReformatter

from reelkeep.core.arrays import Pixels
from reelkeep.video.container import Video
from reelkeep.video.hdr import is_hdr, tone_map
from reelkeep.video.limits import check_frame_size

# Without this flag, swscale computes chroma at half the width of the scaled picture.
SWS_FULL_CHR_H_INT = 0x2000
SHRINK = Interpolation.BICUBIC | SWS_FULL_CHR_H_INT


def fitted(width: int, height: int, side: int | None) -> tuple[int, int]:
    """Return the size scaled down, if needed, so that its short side is at most `side`."""
    short = min(width, height)
    if side is None or short <= side:
        return width, height
    return round(width * side / short), round(height * side / short)


@dataclass(frozen=True)
class Display:
    """Scales frames to `width` x `height`, then swaps and flips the axes. It is not thread-safe."""

    width: int
    height: int
    interpolation: int
    swap: bool
    flip_x: bool
    flip_y: bool
    converter: VideoReformatter = field(default_factory=VideoReformatter)

    @classmethod
    def of(cls, video: Video, first: av.VideoFrame, side: int | None) -> Self:
        """Take the output size and orientation from the first frame, even if later ones differ."""
        full = video.shown_width(first.width), first.height
        check_frame_size(video.path, *full)
        size = fitted(*full, side)
        # `frame.rotation` reads a mirror as a half turn. The matrix tells them apart: it shows
        # the stored pixel (x, y) at (a x + c y, b x + d y). `frame.side_data` would tie the frame
        # into a reference cycle.
        matrix = SideDataContainer(first).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        swap = abs(int(b)) > abs(int(a))
        x_sign, y_sign = (c, b) if swap else (a, d)
        interpolation = Interpolation.BILINEAR if size == full else SHRINK
        return cls(*size, interpolation, swap, bool(x_sign < 0), bool(y_sign < 0))

    def show(self, frame: av.VideoFrame) -> Pixels:
        hdr = is_hdr(frame)
        rgb = self.converter.reformat(
            frame,
            self.width,
            self.height,
            # The converter's packed 16-bit RGB garbles colours for some sizes and settings.
            "gbrp16le" if hdr else "rgb24",
            interpolation=self.interpolation,
            threads=1,
        ).to_ndarray()
        if hdr:
            pixels = tone_map(rgb.astype(np.uint16, copy=False), frame)
        else:
            pixels = rgb.astype(np.uint8, copy=False)
        if self.swap:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
