"""Cross-validation in `learn`: its folds, and the clips that it finds mislabelled."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import Learner
from reelkeep.model.cross_validate import FOLDS, NEVER, assign_folds
from reelkeep.testing.toy import toy_features, write_features
from support.samples import SHARED


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["", *"stuvwxy"])), min_size=1))
def test_no_fold_takes_a_whole_class(clips):
    labels, groups = map(np.array, zip(*clips, strict=True))
    data = SimpleNamespace(labels=labels, groups=groups, ids=list(map(str, range(len(clips)))))
    folds, _ = assign_folds([data], Counter(labels))
    for name in set(labels):
        own = folds[labels == name]
        assert own.tolist() == [NEVER] or (len(set(own)) > 1 and set(own) <= set(range(FOLDS)))


def test_folds_follow_groups_and_so_do_not_flatter(cli, tmp_path):
    """The clips of a recording are nearly copies, and nothing else tells the classes apart."""
    random, rows = np.random.default_rng(0), np.arange(200)
    features = random.normal(size=(20, 1, 64))[rows % 20] + random.normal(0, 0.1, (200, 8, 64))
    arrays = {"features": features, "labels": np.array(["a", "b"])[rows % 2]}
    np.savez(tmp_path / "plain.npz", **arrays)
    np.savez(tmp_path / "grouped.npz", **arrays, groups=(rows % 20).astype(str))
    np.savez(tmp_path / "one.npz", **arrays, groups=["x"] * 200)

    def accuracy(name):
        held_out = Learner().learn(tmp_path / name).cross_validation
        return np.mean([own.accuracy for own in held_out.values()])

    assert accuracy("plain.npz") == 100 and accuracy("grouped.npz") < 75
    assert (
        "could not hold out whole groups" in cli("learn", tmp_path / "m", tmp_path / "one.npz").err
    )


def test_a_wrong_label_is_named_unless_cross_validation_is_off(cli, tmp_path):
    features, labels = toy_features(dict.fromkeys("abc", 12))
    labels[3], ids = "c", [f"clip {row}" for row in range(36)]
    np.savez(data := tmp_path / "t.npz", features=features, labels=labels, ids=ids)
    (suspect,) = cli("learn", tmp_path / "json", data, "--json").json["suspects"]
    assert (suspect["input"], suspect["label"], suspect["predicted"]) == ("clip 3", "c", "a")
    said = cli("learn", tmp_path / "text", data).out
    assert "clip 3" in said and "learn again" in said
    report = cli("learn", tmp_path / "off", data, "--no-cross-validate", "--json").json
    assert (report["cross_validation"], report["suspects"]) == ({}, [])
    assert not Learner().learn(write_features(data, dict.fromkeys("abc", 12))).suspects


def test_a_rare_classs_clips_are_not_suspects_for_being_few(tmp_path):
    """Each class is done in three ways, and the rare one has one clip of each."""
    random = np.random.default_rng(0)
    labels = np.repeat(range(6), [30] * 5 + [3])
    ways = random.normal(size=(6, 3, 8, 32))[labels, np.arange(len(labels)) % 3]
    ways[-1] = ways[0]  # One of its ways is like another class's, so it is missed when held out.
    features = 0.3 * random.normal(size=(6, 8, 32))[labels] + ways
    features += random.normal(0, 0.5, features.shape)
    labels[1] = 2  # The only wrong label.
    np.savez(tmp_path / "t.npz", features=features, labels=labels, ids=range(len(labels)))
    report = Learner().learn(tmp_path / "t.npz")
    assert report.cross_validation["5"].accuracy < 100
    assert [each.input for each in report.suspects] == ["1"]


@pytest.mark.shared
def test_swapped_ucf16_labels_are_among_the_suspects(tmp_path):
    arrays, random = dict(np.load(SHARED / "data/features/ucf16.npz")), np.random.default_rng(7)
    labels, train = arrays["labels"], np.flatnonzero(arrays["splits"] == "train")
    swapped = random.choice(train, round(0.05 * len(train)), replace=False)
    for row in swapped:
        labels[row] = random.choice(np.setdiff1d(labels, labels[row]))
    np.savez(tmp_path / "swapped.npz", **arrays)
    suspects = {each.input for each in Learner().learn(tmp_path / "swapped.npz").suspects}
    found = len(suspects & set(arrays["ids"][swapped]))
    assert found >= 0.8 * len(swapped) and found >= 0.5 * len(suspects)
