"""Turning the answers of overlapping windows into one label per frame: by a vote, or by Viterbi."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat, tee
from statistics import fmean
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats, Ints, uniform_frames
from reelkeep.core.spans import Spans
from reelkeep.inference.windows import Window, slide
from reelkeep.model.record import Record
from reelkeep.model.rejection import unit


class Verdict(NamedTuple):
    label: str
    unknown: bool
    score: float


class Judged(NamedTuple):
    """A window, its verdict, and its score for every class."""

    window: Window
    verdict: Verdict
    scores: Floats


def voted(windows: Iterable[Judged], length: int) -> Iterator[Verdict]:
    """Yield each frame's verdict, by a vote within a quarter of a window of `length` frames."""
    return steadied(frame_verdicts(windows), length // 4)


def frame_verdicts(windows: Iterable[Judged]) -> Iterator[Verdict]:
    """Each frame takes the verdict of the window that it looks most like, of those that hold it.

    That keeps a window which straddles two actions from blurring the cut between them.
    """
    pending: dict[int, tuple[float, Verdict]] = {}
    for window, verdict, _ in windows:
        for number in [number for number in pending if number < window.start]:
            yield pending.pop(number)[1]
        steps = uniform_frames(len(window.features), len(window.frames))
        frames = unit(window.features)[steps]
        for number, likeness in enumerate(frames @ unit(frames.mean(0)), window.start):
            if number not in pending or likeness > pending[number][0]:
                pending[number] = likeness, verdict
    yield from (verdict for _, verdict in pending.values())


def steadied(verdicts: Iterable[Verdict], reach: int) -> Iterator[Verdict]:
    """Give each frame the commonest answer within `reach` frames. In a tie it keeps its own."""
    padded = chain(repeat(None, reach), verdicts, repeat(None, reach))
    for _, near in slide(padded, 2 * reach + 1, 1):
        if (own := near[reach]) is None:  # There are no frames at all.
            return
        votes = Counter(each[:2] for each in near if each)
        winner, most = votes.most_common(1)[0]
        if votes[own[:2]] == most:
            yield own
        else:
            yield Verdict(*winner, fmean(v.score for v in near if v and v[:2] == winner))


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
    for label, clip in record.examples:
        if place := clip.place:
            ranges[place.recording][number[label]].append((place.start, place.end))
    for classes in ranges.values():
        rows = sorted((*at, label) for label, own in classes.items() for at in Spans(own).edges)
        starts, ends, labels = np.array(rows).reshape(-1, 3).T
        yield starts, ends, labels.astype(np.int64)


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
