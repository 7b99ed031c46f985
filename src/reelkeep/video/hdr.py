"""Tone mapping of HDR frames (ITU-R BT.2100) to SDR, as a player does for an ordinary screen."""

from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

from reelkeep.core.arrays import Floats, Pixels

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


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def tone_map(signal: NDArray[np.uint16], frame: av.VideoFrame) -> Pixels:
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
