"""The likeliest labels of a recording's frames, by Viterbi's algorithm, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.timeline.verdicts import Judged, Verdict, voted

# A window's length of recording counts as this many observations, against the cost of a change.
OBSERVATIONS_PER_WINDOW = 16
LEAST_SCORE = 0.01  # It is added to every score, so that one window cannot rule a class out.
LAG_WINDOWS = 8  # A frame's label is final once this much of the recording has followed it.


class _Evidence(NamedTuple):
    """Means over the windows that hold a frame. Unknown windows do not count in `log_scores`."""

    log_scores: Floats
    scores: Floats


def decoded(
    windows: Iterable[Judged], names: Sequence[str], log_transitions: Floats, length: int
) -> Iterator[Verdict]:
    """Yield a verdict for each frame. A window has `length` of them.

    Which frames are unknown is left to the vote. A mean over the windows would reject
    every cut, since a window that straddles two actions looks like neither.
    """
    scored, voting = tee(windows)
    ahead, behind = tee(zip(_evidence(scored, length), voted(voting, length), strict=True))
    weighted = (each.log_scores * OBSERVATIONS_PER_WINDOW / length for each, _ in ahead)
    labels = viterbi(weighted, log_transitions, LAG_WINDOWS * length)
    for label, (each, vote) in zip(labels, behind, strict=True):
        yield vote if vote.unknown else Verdict(names[label], False, float(each.scores[label]))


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


def _evidence(windows: Iterable[Judged], length: int) -> Iterator[_Evidence]:
    """A window counts most for the frames at its middle."""
    weights = 1 - np.abs((2 * np.arange(length) + 1) / length - 1)
    pending: dict[int, list[tuple[float, Floats, Verdict]]] = {}

    def of_frame(number: int) -> _Evidence:
        shares, scores, verdicts = zip(*pending.pop(number), strict=True)
        own = np.array(shares) / sum(shares)
        known = own * [not verdict.unknown for verdict in verdicts]
        return _Evidence(known @ np.log(np.add(scores, LEAST_SCORE)), own @ scores)

    for window, verdict, scores in windows:
        yield from map(of_frame, [number for number in pending if number < window.start])
        for number, weight in enumerate(weights, window.start):
            pending.setdefault(number, []).append((weight, scores, verdict))
    yield from map(of_frame, list(pending))
