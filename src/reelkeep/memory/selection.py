"""Which clips, and which of their frames, go into memory."""

import numpy as np

from reelkeep.core.arrays import Floats, Ints


def uniform_frames(frames: int, keep: int) -> Ints:
    """Return the indices of the middle frames of `keep` equal segments."""
    return (2 * np.arange(keep) + 1) * frames // (2 * keep)


def best_frames(merits: Floats, keep: int) -> Ints:
    """Return the indices of each clip's `keep` best frames, in time order: (clips, keep)."""
    return np.sort(np.argsort(-merits, 1, kind="stable")[:, :keep], 1)


def herd(embeddings: Floats, count: int) -> Ints:
    """Choose rows by iCaRL's herding: greedily, so that their mean stays near the mean of all."""
    target, total = embeddings.mean(0), np.zeros(embeddings.shape[1])
    chosen: list[int] = []
    for size in range(1, count + 1):
        distances = np.linalg.norm(target - (total + embeddings) / size, axis=1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
        total += embeddings[chosen[-1]]
    return np.array(chosen, int)


def share_slots(slots: int, held: int, earlier: int, new: int) -> tuple[int, int]:
    """Return how many of a class's `held` exemplars stay, and how many `new` clips join them.

    The slots are shared in proportion to the numbers of `earlier` and `new` clips, and each side
    gets at least one if there are two or more. Slots that one side cannot fill go to the other.
    """
    fair = max(round(slots * new / (earlier + new)), 1)
    if held and slots > 1:
        fair = min(fair, slots - 1)
    joining = min(max(fair, slots - held), new, slots)
    return min(held, slots - joining), joining
