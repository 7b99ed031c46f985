"""Turning the answers of overlapping windows into one label per frame: by a vote, or by Viterbi."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat, tee
from statistics import fmean
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats, uniform_frames
from reelkeep.inference.predictor import Backend, Decision, Predictor, WindowPrediction
from reelkeep.inference.transitions import viterbi
from reelkeep.inference.windows import slide
from reelkeep.model.rejection import unit

# A window's length of recording counts as this many observations, against the cost of a change.
OBSERVATIONS_PER_WINDOW = 16
LEAST_SCORE = 0.01  # It is added to every score, so that one window cannot rule a class out.
LAG_WINDOWS = 8  # A frame's label is final once this much of the recording has followed it.
ONLINE_LAG_WINDOWS = 0.75  # The same for a stream, which cannot wait.
PAST_WINDOWS = 6  # A stream is smoothed over this much of its past.


def smoothed(
    windows: Iterable[WindowPrediction], predictor: Predictor[Backend], step: float
) -> Iterator[Decision]:
    """Yield a decision for each frame. Frames lie `step` seconds apart."""
    length = predictor.window_frames
    if transitions := predictor.backend.transitions:
        return decoded(windows, predictor.names, transitions.log_transitions(step), length)
    return voted(windows, length)


class OnlineSmoother:
    """Makes the timeline of the recent past after each window, and gives the frames that are due.

    The windows must cover every frame from the first on. Frames lie `step` seconds apart.
    """

    def __init__(self, step: float) -> None:
        self._step, self._given = step, 0
        self._recent: deque[WindowPrediction] = deque()
        self._waiting: list[Decision] = []
        self._names: list[str] = []

    def add(self, newest: WindowPrediction, predictor: Predictor[Backend]) -> list[Decision]:
        length = predictor.window_frames
        if predictor.names != self._names:  # The model has changed.
            self._recent = deque(self._for_classes(predictor.names))
        self._recent.append(newest)
        while self._recent[0].window.start < newest.window.start - PAST_WINDOWS * length:
            self._recent.popleft()
        decisions = list(smoothed(self._recent, predictor, self._step))
        waiting = decisions[self._given - self._recent[0].window.start :]
        due = max(len(waiting) - round(ONLINE_LAG_WINDOWS * length), 0)
        self._given, self._waiting, self._names = self._given + due, waiting[due:], predictor.names
        return waiting[:due]

    def end(self) -> list[Decision]:
        return self._waiting

    def _for_classes(self, names: list[str]) -> Iterator[WindowPrediction]:
        for each in self._recent:
            scores = dict(zip(self._names, each.scores, strict=True))
            yield each._replace(scores=np.array([scores.get(name, 0.0) for name in names]))


def voted(windows: Iterable[WindowPrediction], length: int) -> Iterator[Decision]:
    """Yield each frame's decision, by a vote within a quarter of a window of `length` frames."""
    return majority_filter(_frame_decisions(windows, length), length // 4)


def majority_filter(decisions: Iterable[Decision], reach: int) -> Iterator[Decision]:
    """Give each frame the commonest answer within `reach` frames. In a tie it keeps its own."""
    padded = chain(repeat(None, reach), decisions, repeat(None, reach))
    for _, near in slide(padded, 2 * reach + 1, 1):
        if (own := near[reach]) is None:  # There are no frames at all.
            return
        votes = Counter(each[:2] for each in near if each)
        winner, most = votes.most_common(1)[0]
        if votes[own[:2]] == most:
            yield own
        else:
            yield Decision(*winner, fmean(v.score for v in near if v and v[:2] == winner))


def decoded(
    windows: Iterable[WindowPrediction], names: Sequence[str], log_transitions: Floats, length: int
) -> Iterator[Decision]:
    """Yield a decision for each frame. A window has `length` of them.

    Which frames are unknown is left to the vote. A mean over the windows would reject
    every cut, since a window that straddles two actions looks like neither.
    """
    scored, voting = tee(windows)
    ahead, behind = tee(zip(_evidence(scored, length), voted(voting, length), strict=True))
    weighted = (each.log_scores * OBSERVATIONS_PER_WINDOW / length for each, _ in ahead)
    labels = viterbi(weighted, log_transitions, LAG_WINDOWS * length)
    for label, (each, vote) in zip(labels, behind, strict=True):
        yield vote if vote.unknown else Decision(names[label], False, float(each.scores[label]))


def _frame_decisions(windows: Iterable[WindowPrediction], length: int) -> Iterator[Decision]:
    """Each frame takes the decision of the window that it looks most like, of those that hold it.

    That keeps a window which straddles two actions from blurring the cut between them.
    """
    pending: dict[int, tuple[float, Decision]] = {}
    for window, decision, _ in windows:
        for number in [number for number in pending if number < window.start]:
            yield pending.pop(number)[1]
        steps = uniform_frames(len(window.features), length)
        frames = unit(window.features)[steps]
        for number, likeness in enumerate(frames @ unit(frames.mean(0)), window.start):
            if number not in pending or likeness > pending[number][0]:
                pending[number] = likeness, decision
    yield from (decision for _, decision in pending.values())


class _Evidence(NamedTuple):
    """Means over the windows that hold a frame. Unknown windows do not count in `log_scores`."""

    log_scores: Floats
    scores: Floats


def _evidence(windows: Iterable[WindowPrediction], length: int) -> Iterator[_Evidence]:
    """A window counts most for the frames at its middle."""
    weights = 1 - np.abs((2 * np.arange(length) + 1) / length - 1)
    pending: dict[int, list[tuple[float, Floats, Decision]]] = {}

    def of_frame(number: int) -> _Evidence:
        shares, scores, decisions = zip(*pending.pop(number), strict=True)
        own = np.array(shares) / sum(shares)
        known = own * [not decision.unknown for decision in decisions]
        return _Evidence(known @ np.log(np.add(scores, LEAST_SCORE)), own @ scores)

    for window, decision, scores in windows:
        yield from map(of_frame, [number for number in pending if number < window.start])
        for number, weight in enumerate(weights, window.start):
            pending.setdefault(number, []).append((weight, scores, decision))
    yield from map(of_frame, list(pending))
