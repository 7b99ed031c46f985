"""Sets of stretches of time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats

TOUCHING_SECONDS = 1e-3  # Timelines and labelling tools round their times to this.
SHORTEST_GAP_SECONDS = 1  # A shorter gap is taken for the slack between two labels.


class Place(NamedTuple):
    """Where an event lies: the hash of its recording's content, and its times in seconds.

    A long event is learned as several clips. `piece` then has the times of the one in question.
    """

    recording: str
    start: float
    end: float
    piece: tuple[float, float] | None = None
    # Whether it is a stretch that its list left without a label. None if that was not recorded.
    gap: bool | None = None

    @property
    def span(self) -> tuple[float, float]:
        """The times of the clip itself."""
        return self.piece or (self.start, self.end)


class Spans:
    """The union of some stretches. `edges` has a row of start and end for each separate one."""

    def __init__(self, stretches: Iterable[tuple[float, float]]) -> None:
        joined: list[list[float]] = []
        for start, end in sorted(stretches):
            if joined and start <= joined[-1][1] + TOUCHING_SECONDS:
                joined[-1][1] = max(joined[-1][1], end)
            elif start < end:
                joined.append([start, end])
        self.edges: Floats = np.array(joined, np.float64).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self.edges)

    @property
    def seconds(self) -> float:
        return float(lengths(self.edges).sum())

    def elapsed(self, times: Floats) -> Floats:
        """Return how much of the spans lies before each time."""
        if not len(self):
            return np.zeros_like(times)
        after = lengths(self.edges).cumsum()
        totals = np.column_stack([after - lengths(self.edges), after])
        elapsed: Floats = np.interp(times, self.edges.ravel(), totals.ravel())
        return elapsed

    def within(self, other: "Spans") -> Floats:
        """Return how many seconds of each span lie within the other spans."""
        return lengths(other.elapsed(self.edges))


def lengths(edges: Floats) -> Floats:
    difference: Floats = edges[:, 1] - edges[:, 0]
    return difference
