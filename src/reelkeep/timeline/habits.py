"""How long each class lasts and what follows it, counted from the stretches that were learned."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.spans import Spans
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

    Returns None unless the learned ranges show as many changes of class as there are classes.
    Clips that were cut from many videos show none, and their lengths are not those of events.
    """
    count, slack = len(names), (record.median_seconds or 0) / 2
    seconds, events, followed = np.zeros(count), np.zeros(count), np.zeros((count, count))
    for starts, ends, labels in _events(record, names):
        np.add.at(seconds, labels, ends - starts)
        np.add.at(events, labels, 1)
        for start, end, label in zip(starts, ends, labels, strict=True):
            # Of the events that start about when this one ends, the nearest follows it.
            first, last = np.searchsorted(starts, [end - slack, end + slack])
            near = [at for at in range(first, last) if starts[at] > start and ends[at] > end]
            if near:
                followed[label, labels[near[np.abs(starts[near] - end).argmin()]]] += 1
    others = 1 - np.eye(count)
    if count < 2 or (followed * others).sum() < count:
        return None
    # Each class is taken to have ended once more, in any other, so that nothing is impossible.
    followed = (followed + 1 / (count - 1)) * others
    means = np.where(events, seconds / np.maximum(events, 1), seconds.sum() / events.sum())
    return Habits(means, followed / followed.sum(1, keepdims=True))


def _events(record: Record, names: Sequence[str]) -> Iterator[tuple[Floats, Floats, Ints]]:
    """Yield each recording's starts, ends and labels. Touching ranges of a class are one event."""
    number = {name: at for at, name in enumerate(names)}
    ranges: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for label, clip in record.lessons:
        if place := clip.place:
            ranges[place.recording][number[label]].append((place.start, place.end))
    for classes in ranges.values():
        rows = sorted((*at, label) for label, own in classes.items() for at in Spans(own).edges)
        starts, ends, labels = np.array(rows).reshape(-1, 3).T
        yield starts, ends, labels.astype(np.int64)
