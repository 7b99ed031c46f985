"""Converting decoded frames to RGB as a player shows them: scaled, rotated and tone-mapped."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from reelkeep.core.arrays import Pixels
from reelkeep.video.aperture import hidden_margins
from reelkeep.video.container import Video
from reelkeep.video.hdr import is_hdr, tone_map
from reelkeep.video.limits import check_frame_size
from reelkeep.video.rendering import Rendering, fitted, on_backdrop

# Without this flag, swscale computes chroma at half the width of the scaled picture.
SWS_FULL_CHR_H_INT = 0x2000
SHRINK = Interpolation.BICUBIC | SWS_FULL_CHR_H_INT


def grey_bits(layout: av.VideoFormat | None) -> int:
    """Return the depth of grey pixels, as depth and thermal cameras give them, or 0 for colour."""
    return layout.components[0].bits if layout and layout.name.startswith("gray") else 0


@dataclass(frozen=True)
class Display:
    """Scales frames to `size`, crops them, swaps and flips the axes, and applies any `rendering`.

    It is not thread-safe.
    """

    path: Path
    size: tuple[int, int]
    interpolation: int
    crop: tuple[slice, slice]
    swap: bool
    flip_x: bool
    flip_y: bool
    rendering: Rendering | None
    converter: VideoReformatter = field(default_factory=VideoReformatter)

    @classmethod
    def of(cls, video: Video, first: av.VideoFrame, rendering: Rendering) -> Self:
        """Take the output size and orientation from the first frame, even if later ones differ."""
        full = video.shown_width(first.width), first.height
        check_frame_size(video.path, *full)
        left, top, right, bottom = margins = hidden_margins(video, first.width, first.height)
        left, right = (round(edge * full[0] / first.width) for edge in (left, right))
        crop = slice(top, -bottom or None), slice(left, -right or None)
        # If nothing is cut away or levelled, one step can both convert and shrink.
        later = rendering if rendering.needs_full_frames or any(margins) else None
        size = full if later else fitted(*full, rendering.side)
        # `frame.rotation` reads a mirror as a half turn. The matrix tells them apart: it shows
        # the stored pixel (x, y) at (a x + c y, b x + d y). `frame.side_data` would tie the frame
        # into a reference cycle.
        matrix = SideDataContainer(first).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        swap = abs(int(b)) > abs(int(a))
        x_sign, y_sign = (c, b) if swap else (a, d)
        interpolation = Interpolation.BILINEAR if size == full else SHRINK
        flips = bool(x_sign < 0), bool(y_sign < 0)
        return cls(video.path, size, interpolation, crop, swap, *flips, later)

    def show(self, frame: av.VideoFrame) -> Pixels:
        values = self._values(frame)[self.crop]
        if self.swap:
            values = values.swapaxes(0, 1)
        values = values[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return self.rendering.apply(self.path, values) if self.rendering else values

    def _values(self, frame: av.VideoFrame) -> NDArray[Any]:
        layout = frame.format
        if self.rendering and self.rendering.levels and grey_bits(layout) > 8:
            grey = Image.fromarray(frame.to_ndarray().astype(np.float32))
            return np.asarray(grey.resize(self.size, Image.Resampling.BILINEAR))
        if is_hdr(frame):
            # The converter's packed 16-bit RGB garbles colours for some sizes and settings.
            return tone_map(self._converted(frame, "gbrp16le").astype(np.uint16, copy=False), frame)
        may_be_clear = layout.has_palette or any(part.is_alpha for part in layout.components)
        if may_be_clear and (shown := on_backdrop(Image.fromarray(self._converted(frame, "rgba")))):
            return np.asarray(shown)
        return self._converted(frame, "rgb24")

    def _converted(self, frame: av.VideoFrame, layout: str) -> NDArray[Any]:
        return self.converter.reformat(
            frame, *self.size, layout, interpolation=self.interpolation, threads=1
        ).to_ndarray()
