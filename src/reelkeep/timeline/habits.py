"""How long each class lasts and what follows it, counted from the stretches that were learned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.storage.snapshot import Record


class Habits(NamedTuple):
    """`seconds` is each class's mean length. `successors[a, b]` is the chance that b follows a."""

    seconds: Floats
    successors: Floats

    def log_transitions(self, step: float) -> Floats:
        """Return the log of the chance of going from each class to each within `step` seconds."""
        leaving = np.minimum(step / self.seconds, 0.5)
        chances: Floats = np.log(self.successors * leaving[:, None] + np.diag(1 - leaving))
        return chances


def habits_of(record: Record, names: Sequence[str]) -> Habits | None:
    """Count from the record, so that removing, relabelling and merging clips need no more care.

    Returns None for a model that has learned no time ranges.
    """
    number, count = {name: at for at, name in enumerate(names)}, len(names)
    timed = sorted(
        (clip.recording or "", clip.start or 0, clip.seconds, number[label])
        for label, clip in record.lessons
        if clip.seconds
    )
    if count < 2 or not any(recording for recording, *_ in timed):
        return None
    slack = (record.median_seconds or 0) / 2
    seconds, events = np.zeros(count), np.zeros(count)
    # Each class is taken to have ended once more, in any other, so that nothing is impossible.
    followed = np.full((count, count), 1 / (count - 1))
    last_recording, last_end, last = "", 0.0, 0
    for recording, start, length, label in timed:
        follows = bool(recording) and recording == last_recording and start - last_end < slack
        seconds[label] += length
        events[label] += not (follows and label == last)
        followed[last, label] += follows
        last_recording, last_end, last = recording, start + length, label
    np.fill_diagonal(followed, 0)
    means = np.where(events, seconds / np.maximum(events, 1), seconds.sum() / events.sum())
    return Habits(means, followed / followed.sum(1, keepdims=True))
