"""Noticing that nothing moves, so that a window need not be encoded again."""

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Pixels

# Frames are compared as a grid of this many cells per side, which averages sensor noise away.
CELLS = 56
# A frame has moved if any colour of any cell has changed by more than this, out of 255.
LEVELS = 8


class MotionDetector:
    """Compares each frame with the last one that moved, so that a slow change adds up."""

    def __init__(self) -> None:
        self._anchor: Pixels | None = None
        self._number = 0

    def last_movement(self, number: int, frame: Pixels) -> int:
        """Look at the next frame, and return the number of the last one that moved."""
        cells = np.asarray(Image.fromarray(frame).resize((CELLS, CELLS), Image.Resampling.BOX))
        if self._anchor is None or np.abs(cells.astype(np.int16) - self._anchor).max() > LEVELS:
            self._anchor, self._number = cells, number
        return self._number
