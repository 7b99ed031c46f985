"""Smoothing that cannot wait for the end of the recording."""

from types import SimpleNamespace

import numpy as np
import pytest

from reelkeep.inference.smoothing import Habits, Judged, Verdict
from reelkeep.inference.timeline import smoothed
from reelkeep.inference.watch import LAG_WINDOWS, promptly_smoothed
from reelkeep.inference.windows import Window

NAMES, LENGTH = ["sit", "walk"], 8
HABITS = Habits(np.array([20.0, 20.0]), 1 - np.eye(2))


def windows(truth, stride):
    for start in range(0, len(truth) - LENGTH + 1, stride):
        features = np.eye(2)[truth[start : start + LENGTH]]
        scores = features.mean(0)
        verdict = Verdict(NAMES[scores.argmax()], False, scores.max())
        yield Judged(Window(start, features, [None] * LENGTH), verdict, scores)


@pytest.mark.parametrize("habits", [None, HABITS])
@pytest.mark.parametrize("stride", [1, 4])
def test_verdicts_are_the_timelines_and_come_soon_after_their_frames(habits, stride):
    judge = SimpleNamespace(names=NAMES, frames=LENGTH, habits=habits)
    truth, seen = [0] * 70 + [1] * 21 + [0] * 29, []
    stream = (seen.append(each) or each for each in windows(truth, stride))
    live = [(each.label, seen[-1].window.start) for each in promptly_smoothed(stream, judge, 0.5)]
    offline = [each.label for each in smoothed(windows(truth, stride), judge, 0.5)]
    assert [label for label, _ in live] == offline and len(offline) == len(truth)
    lags = [start + LENGTH - 1 - frame for frame, (_, start) in enumerate(live)]
    assert max(lags) < LAG_WINDOWS * LENGTH + max(stride, 2)
