"""From overlapping windows to one label per frame, in a recording and on a stream."""

from itertools import groupby, pairwise, product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep.inference.predictor import Decision, WindowPrediction
from reelkeep.inference.smoothing import (
    ONLINE_LAG_WINDOWS,
    OnlineSmoother,
    decoded,
    majority_filter,
    smoothed,
)
from reelkeep.inference.transitions import TransitionModel, viterbi
from reelkeep.inference.windows import Window

NAMES, LENGTH = ["sit", "walk"], 8
TRANSITIONS = TransitionModel(np.array([20.0, 20.0]), 1 - np.eye(2))


@pytest.mark.parametrize(
    ("given", "meant"),
    [("", ""), ("a", "a"), ("aaa?aaa", "aaaaaaa"), ("aaa?bbb", "aaaabbb"), ("aaabbbaaa",) * 2],
)
def test_slivers_are_absorbed_and_cuts_stay(given, meant):
    decisions = majority_filter((Decision(label, False, 1) for label in given), reach=2)
    assert "".join(decision.label for decision in decisions) == meant


@given(st.integers(0, 1000), st.integers(0, 6))
def test_viterbi_finds_the_likeliest_path(seed, steps):
    random = np.random.default_rng(seed)
    scores, transitions = random.normal(size=(steps, 3)), random.normal(size=(3, 3))

    def total(path):
        return scores[range(steps), list(path)].sum() + sum(
            transitions[ab] for ab in pairwise(path)
        )

    best = max(product(range(3), repeat=steps), key=total)
    assert tuple(viterbi(scores, transitions, lag=9)) == best


def test_a_lag_changes_nothing_in_a_long_recording():
    random = np.random.default_rng(0)
    scores, transitions = random.normal(size=(500, 3)), np.eye(3)
    assert list(viterbi(scores, transitions, 30)) == list(viterbi(scores, transitions, 500))


def decision(unknown):
    return Decision("unknown" if unknown else "", unknown, 0.7)


def labels(scores, successors, unknown=()):
    windows = (
        WindowPrediction(
            Window(8 * n, np.ones((8, 2)), [None] * 8), decision(n in unknown), np.array(own)
        )
        for n, own in enumerate(scores)
    )
    transitions = TransitionModel(np.full(3, 16.0), np.array(successors)).log_transitions(1)
    return [each.label for each in decoded(windows, "abc", transitions, 8)][::8]


def test_a_doubtful_window_goes_with_its_neighbours_and_with_what_usually_follows():
    sure, even = [0.98, 0.01, 0.01], [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]]
    assert labels([sure, [0.45, 0.5, 0.05], sure], even) == ["a", "a", "a"]
    assert labels([sure, [0.05, 0.9, 0.05], sure], even) == ["a", "b", "a"]
    assert labels([sure, [0, 0.51, 0.49]], even) == ["a", "b"]
    assert labels([sure, [0, 0.51, 0.49]], [[0, 0.1, 0.9], *even[1:]]) == ["a", "c"]
    assert labels([sure] * 3, even, unknown=[1]) == ["a", "unknown", "a"]


def test_the_scores_of_unknown_windows_name_no_frame():
    def window(start):
        strange = 10 <= start < 20
        features = np.eye(2)[[int(13 <= frame < 24) for frame in range(start, start + 8)]]
        scores = np.array([0.01, 0.99] if strange else [0.9, 0.1])
        return WindowPrediction(Window(start, features, [None] * 8), decision(strange), scores)

    transitions = TransitionModel(np.full(2, 16.0), 1 - np.eye(2)).log_transitions(1)
    decisions = decoded(map(window, range(30)), "ab", transitions, 8)
    assert [label for label, _ in groupby(each.label for each in decisions)] == [
        "a",
        "unknown",
        "a",
    ]


def windows_of(truth, stride):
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
    truth, smoother, live = [0] * 70 + [1] * 21 + [0] * 29, OnlineSmoother(0.5), []
    for answer in windows_of(truth, stride):
        live += [(each.label, answer.window.start) for each in smoother.add(answer, predictor)]
    live += [(each.label, answer.window.start) for each in smoother.end()]
    offline = [each.label for each in smoothed(windows_of(truth, stride), predictor, 0.5)]
    assert [label for label, _ in live] == offline and len(offline) == len(truth)
    lags = [start + LENGTH - 1 - frame for frame, (_, start) in enumerate(live)]
    assert max(lags) < ONLINE_LAG_WINDOWS * LENGTH + max(stride, 2)
