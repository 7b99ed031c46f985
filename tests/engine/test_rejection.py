"""None of these."""

import numpy as np
import pytest

from reelkeep import Learner, ModelError
from reelkeep.bench.schedule import class_order
from reelkeep.testing.toy import write_features
from support.samples import SHARED, STORED

V1 = STORED / "v1"


def share_unknown(learner, path, **options):
    return 100 * np.mean([p.unknown for p in learner.predict(path, reject=True, **options)])


@pytest.mark.parametrize("method", ["gist", "finetune"])
def test_the_threshold_of_earlier_tasks_loses_about_the_stated_share(method, tmp_path):
    learner = Learner(method, settings={"epochs": 1} if method == "finetune" else {})
    for seed, counts in enumerate([{"a": 100}, {"b": 100}, {"a": 50, "c": 100}]):
        learner.learn(write_features(tmp_path / "task.npz", counts, seed))
    taught = write_features(tmp_path / "taught.npz", dict.fromkeys("abc", 200), 9)
    assert 1 < share_unknown(learner, taught) < 8
    assert 20 < share_unknown(learner, taught, reject_rate=30) < 40
    assert share_unknown(learner, write_features(tmp_path / "z.npz", {"y": 9, "z": 9}, 9)) == 100


def test_five_clips_of_one_recording_reject_less_of_their_class(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    classes, labels = random.normal(size=(4, 1, 1, 64)), np.array(list("abcd"))

    def write(name, clips, recordings):
        own = random.normal(0, 0.2, (4, recordings, 1, 64)) + random.normal(
            0, 0.3, (4, clips, 1, 64)
        )
        features = np.repeat((classes + own).reshape(-1, 1, 64), 8, 1)
        np.savez(tmp_path / name, features=features, labels=labels.repeat(clips))
        return tmp_path / name

    def lost():
        learner = Learner()
        learner.learn(few)
        return share_unknown(learner, more)

    few, more = write("few.npz", 5, 1), write("more.npz", 50, 50)
    widened = lost()
    monkeypatch.setattr("reelkeep.engine.rejection.FEW_CLIPS", 0)
    assert widened < lost() - 25


def test_unknown_on_the_command_line(cli, tmp_path):
    model, other = tmp_path / "model", write_features(tmp_path / "z.npz", {"z": 1})
    cli("learn", model, write_features(tmp_path / "a.npz", {"a": 1, "b": 1}))
    assert "at least two clips" in cli("predict", model, other, "--reject", code=2).err
    cli("learn", model, write_features(tmp_path / "a.npz", {"a": 1}, 1))
    assert cli("predict", model, other, "--reject").out.split("\t")[1:] == ["unknown", "1.000\n"]
    answer = cli("predict", model, other, "--reject", "--json").json
    assert answer["unknown"] and answer["familiarity"] < 0.5 and len(answer["top"]) == 2
    assert cli("predict", model, other, "--json").json["label"] in "ab"
    assert "from 0 to 100" in cli("predict", model, other, "--reject-rate", 101, code=2).err


def test_a_model_that_was_never_calibrated_says_so():
    with pytest.raises(ModelError, match="before reelkeep calibrated it"):
        Learner.load(V1 / "models/gist").predict(V1 / "probe.npz", reject=True)


@pytest.mark.shared
def test_withheld_ucf16_classes_are_told_from_taught_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("reelkeep.engine.learn.cross_validate", lambda *_: {})  # It is slow.
    arrays = dict(np.load(path := SHARED / "data/features/ucf16.npz"))
    test, areas = arrays["splits"] == "test", []
    for seed in 1000, 1993, 2021:
        known = np.isin(arrays["labels"], class_order(arrays["labels"].tolist(), seed)[:-4])
        np.savez(tmp_path / "known.npz", **{key: values[known] for key, values in arrays.items()})
        learner = Learner()
        learner.learn(tmp_path / "known.npz")
        familiarity = np.array([p.familiarity for p in learner.predict(path, reject=True)])
        areas.append(np.mean(familiarity[test & known, None] > familiarity[test & ~known]))
    assert np.mean(areas) >= 0.86
