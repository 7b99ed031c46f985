"""Frames that show their own number."""

import numpy as np


def numbered(number):
    """A frame that shows its number in binary, as ten stripes."""
    bits = (number >> np.arange(10)) & 1
    return np.broadcast_to(np.repeat(bits * 255, 16)[None, :, None], (32, 160, 3)).astype(np.uint8)


def numbers_of(frames):
    return ((np.array(frames)[:, 16, 8::16, 1] > 127) << np.arange(10)).sum(1).tolist()
