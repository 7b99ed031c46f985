"""Thresholds from held-out groups, and cameras' offsets, on features with a scene in them."""

import numpy as np
import pytest

from reelkeep import Learner, SettingsError
from support.samples import contents

WIDTH, NAMES = 128, "abcdef"
ACTIONS = dict(zip("abcdefz", np.random.default_rng(0).normal(size=(7, WIDTH)), strict=True))


def write(path, scenes, names=NAMES, count=8, seed=0, leaning=0):
    """Each scene adds its own offset, and is a group. With `leaning`, it looks like the class a."""
    random, rows = np.random.default_rng([seed, *scenes]), []
    for scene in scenes:
        offset = 2 * np.random.default_rng([1, scene]).normal(size=WIDTH) + leaning * ACTIONS["a"]
        for name in list(names) * count:
            noise = random.normal(size=WIDTH) + random.normal(size=(8, WIDTH))
            rows.append((3 + offset + ACTIONS[name] + 0.7 * noise, name, f"scene {scene}"))
    features, labels, groups = zip(*rows, strict=True)
    np.savez(path, features=np.array(features, "f"), labels=labels, groups=groups)
    return path


def unknown(learner, path, **options):
    return 100 * np.mean([each.unknown for each in learner.predict(path, reject=True, **options)])


def test_taught_in_several_scenes_it_accepts_a_new_one_and_stays_strict_in_its_own(tmp_path):
    (learner := Learner()).learn(write(tmp_path / "taught.npz", [1, 2, 3]))
    assert unknown(learner, write(tmp_path / "t.npz", [4, 5, 6])) < 10
    assert unknown(learner, write(tmp_path / "t.npz", [1, 2, 3], seed=1)) < 10
    assert unknown(learner, write(tmp_path / "t.npz", [1, 2, 3], "z")) > 90

    (of_means := Learner()).learn(tmp_path / "taught.npz", keep_features=False)
    assert unknown(of_means, write(tmp_path / "t.npz", [4, 5, 6])) > 75


def test_without_earlier_features_rejection_goes_by_sums_and_says_so(cli, tmp_path):
    first, second = (write(tmp_path / f"{names}.npz", [1], names) for names in ("abc", "def"))
    for task in first, second:
        cli("learn", tmp_path / "sums", task, "--no-keep-features")
    cli("learn", tmp_path / "model", first)
    first.unlink()
    assert "mean features alone" in cli("learn", tmp_path / "model", second).err
    ours, theirs = (
        cli("predict", tmp_path / n, second, "--reject", "--json") for n in ("model", "sums")
    )
    assert ours.out == theirs.out


@pytest.fixture
def learner(tmp_path):
    (learner := Learner()).learn(write(tmp_path / "taught.npz", [1], count=20))
    return learner


def test_calibrating_takes_a_scenes_leaning_off_and_lets_it_reject_again(learner, tmp_path):
    test = write(tmp_path / "test.npz", [2], leaning=0.8)
    before = learner.evaluate(test).accuracy
    report = learner.calibrate(write(tmp_path / "t.npz", [2], seed=1, leaning=0.8), "new")
    assert before < 90 < learner.evaluate(test, camera="new").accuracy
    assert learner.evaluate(test).accuracy == before
    assert report.unknown_before == 100 and unknown(learner, test, camera="new") < 15
    assert unknown(learner, write(tmp_path / "t.npz", [2], "z", 20, leaning=0.8), camera="new") > 70


@pytest.mark.parametrize("names", ["a", "a" * 20 + NAMES, "z", "z" * 20 + NAMES])
def test_footage_that_is_mostly_idle_does_no_harm(names, learner, tmp_path):
    test = write(tmp_path / "test.npz", [2], count=20)
    report = learner.calibrate(write(tmp_path / "t.npz", [2], names, 12, seed=1), "new")
    assert learner.evaluate(test, camera="new").accuracy >= learner.evaluate(test).accuracy - 1
    assert unknown(learner, test, camera="new") < 15
    assert names != "a" or report.offset < 30


def test_cameras_are_stored_merged_undone_and_forgotten(cli, learner, tmp_path):
    name, footage = "../=<b>__metadata__", write(tmp_path / "new.npz", [2])
    learner.save(model := tmp_path / "model")
    assert "--camera" in cli("calibrate", model, footage, "--camera", name).out
    answers = cli("predict", model, footage, "--camera", name, "--reject").out
    assert name in cli("info", model).out and "1 camera" in (model / "MODEL_CARD.md").read_text()
    assert Learner.undo(model).info().cameras == ()
    cli("calibrate", model, footage, "--camera", name)
    assert cli("predict", model, footage, "--camera", name, "--reject").out == answers

    cli("learn", tmp_path / "other", write(tmp_path / "z.npz", [1], "z"))
    cli("merge", tmp_path / "other", model, "--out", both := tmp_path / "both", "--join-groups")
    assert cli("evaluate", both, footage, "--camera", name, "--json").json["accuracy"] > 90

    cli("forget", model, "--camera", name)
    assert not any(b"__metadata__" in content for content in contents(model).values())
    assert "no camera" in cli("forget", model, "--camera", name, code=2).err
    assert "is empty" in cli("calibrate", model, footage, "--camera", " ", code=2).err


def test_a_model_that_cannot_reject_yet_still_gets_an_offset(tmp_path):
    (learner := Learner()).learn(write(tmp_path / "taught.npz", [1], count=1))
    report = learner.calibrate(footage := write(tmp_path / "new.npz", [2]), "new")
    assert report.unknown_after is None and len(learner.predict(footage, camera="new")) == 48
    with pytest.raises(SettingsError, match="from 0 to 100"):
        learner.predict(footage, reject=True, reject_rate=101, camera="new")


def test_thresholds_follow_settings_and_survive_a_removal_from_a_moved_file(learner, tmp_path):
    def threshold(each):
        return each.evaluate(tmp_path / "test.npz", reject=True).rejection.threshold

    write(tmp_path / "test.npz", [1], seed=1)
    learner.save(tmp_path / "model")
    (fresh := Learner(settings={"shrinkage": 1})).learn(tmp_path / "taught.npz")
    changed = Learner.load(tmp_path / "model", settings={"shrinkage": 1})
    assert threshold(changed) == pytest.approx(threshold(fresh)) != threshold(learner)

    before, moved = threshold(learner), (tmp_path / "taught.npz").rename(tmp_path / "moved.npz")
    learner.remove_clips(learner.clips()[0].id, data=moved)
    assert threshold(learner) == pytest.approx(before, abs=0.02)


def test_a_rare_class_is_not_rejected_for_being_rare(tmp_path):
    (learner := Learner()).learn(write(tmp_path / "taught.npz", [1], "ab" * 30 + "c", count=4))
    assert unknown(learner, write(tmp_path / "t.npz", [1], "c", count=50, seed=1)) < 20
