"""Converting decoded frames to RGB as a player shows them: cropped, rotated and tone-mapped."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.video.container import Video, check_frame_size
from reelkeep.video.rendering import Rendering, fitted, on_backdrop

Span = tuple[int, int]  # Where an element's content starts and ends in the file.
MOST_ELEMENTS = 1000
# The boxes from a track to its first sample description, and the bytes before their own boxes.
MP4_PATH = (b"mdia", 0), (b"minf", 0), (b"stbl", 0), (b"stsd", 8), (None, 78)
SEGMENT, TRACKS, TRACK, TRACK_VIDEO, CLUSTER = 0x18538067, 0x1654AE6B, 0xAE, 0xE0, 0x1F43B675
MATROSKA_EDGES = 0x54CC, 0x54BB, 0x54DD, 0x54AA

WHITE_NITS = 203  # BT.2408: the white of a sheet of paper.
PEAK_NITS = 1000  # HLG's nominal peak, and the usual one of PQ from phones.
STEPS = 2**16
ROWS_AT_ONCE = 32

LUMINANCE_2020 = np.array([0.2627, 0.6780, 0.0593], np.float32)
FROM_2020_TO_709 = np.array(  # BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
M1, M2, C1, C2, C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128  # PQ
A, B, C = 0.17883277, 0.28466892, 0.55991073  # HLG

# Without this flag, swscale computes chroma at half the width of the scaled picture.
SWS_FULL_CHR_H_INT = 0x2000
SHRINK = Interpolation.BICUBIC | SWS_FULL_CHR_H_INT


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
        left, top, right, bottom = margins = _hidden_margins(video, first.width, first.height)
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
        if _is_hdr(frame):
            # The converter's packed 16-bit RGB garbles colours for some sizes and settings.
            return _tone_map(
                self._converted(frame, "gbrp16le").astype(np.uint16, copy=False), frame
            )
        may_be_clear = layout.has_palette or any(part.is_alpha for part in layout.components)
        if may_be_clear and (shown := on_backdrop(Image.fromarray(self._converted(frame, "rgba")))):
            return np.asarray(shown)
        return self._converted(frame, "rgb24")

    def _converted(self, frame: av.VideoFrame, layout: str) -> NDArray[Any]:
        return self.converter.reformat(
            frame, *self.size, layout, interpolation=self.interpolation, threads=1
        ).to_ndarray()


def grey_bits(layout: av.VideoFormat | None) -> int:
    """Return the depth of grey pixels, as depth and thermal cameras give them, or 0 for colour."""
    return layout.components[0].bits if layout and layout.name.startswith("gray") else 0


class Margins(NamedTuple):
    """The stored pixels to hide at each edge."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


def _hidden_margins(video: Video, width: int, height: int) -> Margins:
    """Read MP4's clean aperture or Matroska's pixel crop, which PyAV does not pass on.

    One that is invalid is ignored.
    """
    if video.streamed or not video.is_in("mov", "matroska"):
        return Margins()
    with video.path.open("rb") as file:
        whole = 0, video.path.stat().st_size
        try:
            if video.is_in("mov"):
                found = _clean_aperture(file, whole, video.stream.index, width, height)
            else:
                number = list(video.container.streams.video).index(video.stream)
                found = _pixel_crop(file, whole, number)
        except (IndexError, StopIteration, ZeroDivisionError, struct.error):  # There is none.
            return Margins()
    fits = found.left + found.right < width and found.top + found.bottom < height
    return found if fits and min(found) >= 0 else Margins()


def _clean_aperture(file: BinaryIO, whole: Span, track: int, width: int, height: int) -> Margins:
    start, end = list(_boxes(file, next(_boxes(file, whole, b"moov")), b"trak"))[track]
    for kind, header in (*MP4_PATH, (b"clap", 0)):
        start, end = next(_boxes(file, (start, end), kind))
        start += header
    file.seek(start)
    numbers = struct.unpack(">4IiIiI", file.read(32))
    across, down, x, y = (numbers[at] / numbers[at + 1] for at in range(0, 8, 2))
    left, top = int((width - across) / 2 + x), int((height - down) / 2 + y)  # From the centre.
    return Margins(left, top, width - left - round(across), height - top - round(down))


def _boxes(file: BinaryIO, within: Span, wanted: bytes | None) -> Iterator[Span]:
    at, end = within
    for _ in range(MOST_ELEMENTS):
        if at + 8 > end:
            return
        file.seek(at)
        size, kind = struct.unpack(">I4s", file.read(8))
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - at
        if wanted in (kind, None):
            yield file.tell(), min(at + size, end)
        at += max(size, 8)


def _pixel_crop(file: BinaryIO, whole: Span, number: int) -> Margins:
    def children(parent: Span, wanted: int) -> Iterator[Span]:
        return (span for kind, span in _elements(file, parent) if kind == wanted)

    tracks = children(next(children(next(children(whole, SEGMENT)), TRACKS)), TRACK)
    pictures = (span for track in tracks for span in children(track, TRACK_VIDEO))
    values = {
        kind: int.from_bytes(file.read(min(end - start, 8)))
        for kind, (start, end) in _elements(file, next(islice(pictures, number, None)))
    }
    return Margins(*(values.get(edge, 0) for edge in MATROSKA_EDGES))


def _elements(file: BinaryIO, within: Span) -> Iterator[tuple[int, Span]]:
    """Yield the elements before the first frame, with the file at the start of their content."""
    at, end = within
    for _ in range(MOST_ELEMENTS):
        if at >= end:
            return
        file.seek(at)
        kind, size = _variable_integer(file), _variable_integer(file)
        if kind == CLUSTER:
            return
        length = size - 2 ** size.bit_length() // 2  # The highest bit only marks the width.
        at = min((start := file.tell()) + length, end)
        yield kind, (start, at)


def _variable_integer(file: BinaryIO) -> int:
    first = file.read(1)
    return int.from_bytes(first + file.read(8 - first[0].bit_length()))


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def _tone_map(signal: NDArray[np.uint16], frame: av.VideoFrame) -> Pixels:
    """Convert the 16-bit RGB `signal` of an HDR `frame` to 8-bit SDR BT.709."""
    hlg = frame.color_trc == ColorTrc.ARIB_STD_B67
    wide = frame.color_primaries != ColorPrimaries.BT709
    pixels = np.empty(signal.shape, np.uint8)
    for top in range(0, len(signal), ROWS_AT_ONCE):  # A band stays in the processor's cache.
        rows = slice(top, top + ROWS_AT_ONCE)
        light = _to_light(hlg).take(signal[rows].transpose(2, 0, 1))  # (3, rows, width), peak 1
        if hlg:
            light *= np.einsum("c,chw->hw", LUMINANCE_2020, light) ** 0.2  # A system gamma of 1.2.
        if wide:
            light = np.einsum("dc,chw->dhw", FROM_2020_TO_709, light)
        light = light.clip(0, 1)
        # One gain for all three channels keeps the hue.
        light *= _gain().take(_steps(light.max(0)))
        pixels[rows] = _to_code().take(_steps(light)).transpose(1, 2, 0)
    return pixels


def _steps(level: Floats) -> NDArray[np.int32]:
    return (level * (STEPS - 1)).astype(np.int32).clip(0, STEPS - 1)


@cache
def _to_light(hlg: bool) -> Floats:
    signal = np.linspace(0, 1, STEPS)
    if hlg:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - C) / A) + B) / 12)
        return light.astype(np.float32)
    return (_pq_nits(signal) / PEAK_NITS).astype(np.float32)


@cache
def _gain() -> Floats:
    """Tabulate the gain of BT.2390's curve, which keeps mid-tones and rolls the peak off to 1."""
    light = (np.arange(STEPS) + 1) / STEPS
    peak, white = _pq_signal(np.array([PEAK_NITS, WHITE_NITS], float))
    knee = 1.5 * white - 0.5 * peak
    signal = _pq_signal(light * PEAK_NITS)
    t = (signal - knee) / (peak - knee)
    rolled = np.where(t > 0, white - (white - knee) * (1 - t) ** 3, signal)
    return (_pq_nits(rolled) / WHITE_NITS / light).astype(np.float32)


@cache
def _to_code() -> Pixels:
    return np.rint(255 * np.linspace(0, 1, STEPS) ** (1 / 2.4)).astype(np.uint8)  # BT.1886


def _pq_nits(signal: Floats) -> Floats:
    root = signal ** (1 / M2)
    nits: Floats = 10_000 * (np.maximum(root - C1, 0) / (C2 - C3 * root)) ** (1 / M1)
    return nits


def _pq_signal(nits: Floats) -> Floats:
    power = (nits / 10_000) ** M1
    return ((C1 + C2 * power) / (1 + C3 * power)) ** M2
