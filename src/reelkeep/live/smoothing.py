"""A timeline's smoothing, with each frame's verdict given soon after the frame."""

from collections import deque
from collections.abc import Iterable, Iterator

from reelkeep.timeline.judge import Judge
from reelkeep.timeline.segments import smoothed
from reelkeep.timeline.verdicts import Judged, Verdict

LAG_WINDOWS = 0.75  # A frame's verdict is given once this much of the stream has followed it.
PAST_WINDOWS = 6


def promptly_smoothed(windows: Iterable[Judged], judge: Judge, step: float) -> Iterator[Verdict]:
    """Make the timeline of the recent past after each window, and give the frames that are due.

    The windows must cover every frame from the first on.
    """
    recent: deque[Judged] = deque()
    length, given, waiting = judge.frames, 0, list[Verdict]()
    for judged in windows:
        recent.append(judged)
        while recent[0].window.start < judged.window.start - PAST_WINDOWS * length:
            recent.popleft()
        waiting = list(smoothed(recent, judge, step))[given - recent[0].window.start :]
        while len(waiting) > round(LAG_WINDOWS * length):
            given += 1
            yield waiting.pop(0)
    yield from waiting
