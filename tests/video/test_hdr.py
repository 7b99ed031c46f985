"""An SDR picture, placed in an HDR signal as ITU-R BT.2408 says, comes back as it was."""

import av
import numpy as np
import pytest

from reelkeep import read_frames
from reelkeep.video.reader import centres, sample_clip
from reelkeep.video.rendering import Rendering

COLOURS = np.array(
    [(0, 0, 0), (40, 40, 40), (128, 128, 128), (170, 60, 50), (70, 150, 80), (50, 70, 170)]
)
GREY_NITS = [100, 203, 400, 1000]
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
LUMA = np.array([0.2627, 0.678, 0.0593])
PATCH = 32


def pq(nits):
    power = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(nits):
    shown = np.maximum(nits / 1000, 1e-12)
    scene = shown * (shown @ LUMA)[:, None] ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def write_patches(path, signal, transfer):
    luma = signal @ LUMA
    blue, red = (signal[:, 2] - luma) / 1.8814, (signal[:, 0] - luma) / 1.4746
    planes = [(64 + 876 * luma, PATCH), *((512 + 896 * c, PATCH // 2) for c in (blue, red))]
    frame = av.VideoFrame(PATCH * len(signal), PATCH, "yuv420p10le")
    for plane, (levels, size) in zip(frame.planes, planes, strict=True):
        rows = np.zeros((size, plane.line_size // 2), "<u2")
        rows[:, : plane.width] = np.repeat(np.rint(levels), size)
        plane.update(rows.tobytes())
    options = {"color_primaries": "bt2020", "colorspace": "bt2020nc", "color_trc": transfer}
    options["x265-params"] = "log-level=none:pools=none:lossless=1:bframes=0"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx265", 10, options=options)
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = (
            frame.width,
            frame.height,
            "yuv420p10le",
        )
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize(("curve", "transfer"), [(pq, "smpte2084"), (hlg, "arib-std-b67")])
def test_mid_tones_come_back_and_highlights_roll_off(tmp_path, curve, transfer):
    nits = np.vstack([203 * (COLOURS / 255) ** 2.4 @ TO_2020.T, np.outer(GREY_NITS, np.ones(3))])
    path = write_patches(tmp_path / "a.mov", curve(nits), transfer)
    full = read_frames(path, 1)[0]
    small = sample_clip(path, centres(1), None, None, Rendering(PATCH // 2)).frames[0]
    for frame in full, small:
        side = len(frame)
        seen = frame[side // 2, side // 2 :: side].astype(int)
        colours, greys = seen[: len(COLOURS)], seen[len(COLOURS) :]
        assert np.abs(colours - COLOURS).max() <= 3
        assert np.ptp(greys, axis=1).max() <= 1
        assert np.abs(greys[:, 1] - [190, 230, 250, 255]).max() <= 3
