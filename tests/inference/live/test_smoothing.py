"""Smoothing that cannot wait for the end of the recording."""

from types import SimpleNamespace

import numpy as np
import pytest

from reelkeep.inference.predictor import Decision, WindowPrediction
from reelkeep.inference.smoothing import ONLINE_LAG_WINDOWS, smoothed, smoothed_online
from reelkeep.inference.transitions import TransitionModel
from reelkeep.inference.windows import Window

NAMES, LENGTH = ["sit", "walk"], 8
TRANSITIONS = TransitionModel(np.array([20.0, 20.0]), 1 - np.eye(2))


def windows(truth, stride):
    for start in range(0, len(truth) - LENGTH + 1, stride):
        features = np.eye(2)[truth[start : start + LENGTH]]
        scores = features.mean(0)
        decision = Decision(NAMES[scores.argmax()], False, scores.max())
        yield WindowPrediction(Window(start, features, [None] * LENGTH), decision, scores)


@pytest.mark.parametrize("transitions", [None, TRANSITIONS])
@pytest.mark.parametrize("stride", [1, 4])
def test_decisions_are_the_timelines_and_come_soon_after_their_frames(transitions, stride):
    backend = SimpleNamespace(transitions=transitions)
    predictor = SimpleNamespace(names=NAMES, window_frames=LENGTH, backend=backend)
    truth, seen = [0] * 70 + [1] * 21 + [0] * 29, []
    stream = (seen.append(each) or each for each in windows(truth, stride))
    live = [(each.label, seen[-1].window.start) for each in smoothed_online(stream, predictor, 0.5)]
    offline = [each.label for each in smoothed(windows(truth, stride), predictor, 0.5)]
    assert [label for label, _ in live] == offline and len(offline) == len(truth)
    lags = [start + LENGTH - 1 - frame for frame, (_, start) in enumerate(live)]
    assert max(lags) < ONLINE_LAG_WINDOWS * LENGTH + max(stride, 2)
