"""Which clips, and which of their frames, go into memory."""

from typing import Literal

import numpy as np

from reelkeep.core.arrays import Ints

FrameChoice = Literal["uniform", "random"]


def choose_frames(
    clips: int, frames: int, keep: int, choice: FrameChoice, random: np.random.Generator
) -> Ints:
    """For each clip, `keep` ascending frame indices: (clips, keep)."""
    if choice == "uniform":
        return np.tile((2 * np.arange(keep) + 1) * frames // (2 * keep), (clips, 1))
    return np.sort(random.random((clips, frames)).argsort(1)[:, :keep], 1)


def share_slots(slots: int, held: int, earlier: int, new: int) -> tuple[int, int]:
    """How many of a class's `held` exemplars stay, and how many of its `new` clips join them.

    The slots are shared in proportion to the clips behind them, `earlier` and `new`, and each
    side gets one if there are two. Slots that one side cannot fill go to the other.
    """
    fair = max(round(slots * new / (earlier + new)), 1)
    if held and slots > 1:
        fair = min(fair, slots - 1)
    joining = min(max(fair, slots - held), new, slots)
    return min(held, slots - joining), joining
