from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import Learner
from reelkeep.storage.folder import ModelFolder
from reelkeep.timeline.decoding import decoded, viterbi
from reelkeep.timeline.habits import Habits, habits_of
from reelkeep.timeline.verdicts import Judged, Verdict
from reelkeep.timeline.windows import Window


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


def labels(scores, successors, unknown=()):
    windows = (
        Judged(Window(8 * n, None, []), Verdict("", n in unknown, 0.7), np.array(own))
        for n, own in enumerate(scores)
    )
    transitions = Habits(np.full(3, 16.0), np.array(successors)).log_transitions(1)
    return [verdict.label for verdict in decoded(windows, "abc", transitions, 8)][::8]


def test_a_doubtful_window_goes_with_its_neighbours_and_with_what_usually_follows():
    sure, even = [0.98, 0.01, 0.01], [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]]
    assert labels([sure, [0.45, 0.5, 0.05], sure], even) == ["a", "a", "a"]
    assert labels([sure, [0.05, 0.9, 0.05], sure], even) == ["a", "b", "a"]
    assert labels([sure, [0, 0.51, 0.49]], even) == ["a", "b"]
    assert labels([sure, [0, 0.51, 0.49]], [[0, 0.1, 0.9], *even[1:]]) == ["a", "c"]
    assert labels([sure] * 3, even, unknown=[1]) == ["a", "unknown", "a"]


def test_habits_are_counted_across_tasks_and_only_from_ranges(tmp_path):
    rows = [("a", 0, 2), ("a", 2, 6), ("b", 6, 8), ("c", 8, 12), ("a", 30, 32), ("b", 32, 36)]

    def habits(*tasks, sign="#t="):
        learner = Learner()
        for number, names in enumerate(tasks):
            own = [row for row in rows if row[0] in names]
            np.savez(
                tmp_path / "f.npz",
                features=np.random.default_rng(number).normal(size=(len(own), 2, 4)),
                labels=[label for label, *_ in own],
                ids=[f"day.mp4{sign}{start},{end}" for _, start, end in own],
                seconds=[end - start for _, start, end in own],
            )
            learner.learn(tmp_path / "f.npz")
        learner.save(tmp_path / "model", overwrite=True)
        return habits_of(ModelFolder(tmp_path / "model").load()[0].record, "abc")

    for own in habits("abc"), habits("b", "ca"):
        assert own.seconds.tolist() == [4, 3, 4]
        assert own.successors == pytest.approx(np.array([[0, 10, 2], [3, 0, 9], [6, 6, 0]]) / 12)
    assert habits("abc", sign="_") is None
