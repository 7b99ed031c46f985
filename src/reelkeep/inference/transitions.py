"""How long each class lasts and which follows it, and the likeliest path under such a model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.spans import Spans
from reelkeep.model.record import Record


class TransitionModel(NamedTuple):
    """`seconds` is each class's mean length. `successors[a, b]` is the chance that b follows a."""

    seconds: Floats
    successors: Floats

    @classmethod
    def of(cls, record: Record, names: Sequence[str]) -> Self | None:
        """Count from the record, so that removing, moving and merging clips need no more care.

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
        return cls(means, followed / followed.sum(1, keepdims=True))

    def log_transitions(self, step: float) -> Floats:
        """Return the log of the chance of going from each class to each within `step` seconds."""
        leaving = np.minimum(step / self.seconds, 0.5)
        chances: Floats = np.log(self.successors * leaving[:, None] + np.diag(1 - leaving))
        return chances


def viterbi(log_scores: Iterable[Floats], log_transitions: Floats, lag: int) -> Iterator[int]:
    """Yield the likeliest state of each step, as it seems at least `lag` steps later."""
    totals = np.zeros(len(log_transitions))
    origins: list[Ints] = []

    def path() -> list[int]:
        states = [int(totals.argmax())]
        for origin in origins[:0:-1]:
            states.append(int(origin[states[-1]]))
        return states[::-1][: len(origins)]

    for step, own in enumerate(log_scores):
        ways = totals[:, None] + (log_transitions if step else np.zeros_like(log_transitions))
        origins.append(ways.argmax(0))
        totals = ways.max(0) + own - totals.max()
        if len(origins) == 2 * lag:
            yield from path()[:lag]
            del origins[:lag]
    yield from path()


def _events(record: Record, names: Sequence[str]) -> Iterator[tuple[Floats, Floats, Ints]]:
    """Yield each recording's starts, ends and labels. Touching ranges of a class are one event."""
    number = {name: at for at, name in enumerate(names)}
    ranges: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for label, clip in record.examples:
        if place := clip.place:
            ranges[place.recording][number[label]].append((place.start, place.end))
    for classes in ranges.values():
        rows = sorted((*at, label) for label, own in classes.items() for at in Spans(own).edges)
        starts, ends, labels = np.array(rows).reshape(-1, 3).T
        yield starts, ends, labels.astype(np.int64)
