"""Turning the answers of overlapping windows into one answer per frame."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from statistics import fmean
from typing import NamedTuple

from reelkeep.core.arrays import Floats
from reelkeep.engine.rejection import unit
from reelkeep.memory.selection import uniform_frames
from reelkeep.timeline.windows import Window, slide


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
