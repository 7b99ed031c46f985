"""None of these."""

import numpy as np
import pytest

from reelkeep import Learner, ModelError
from reelkeep.data.sources import open_data, take_split
from reelkeep.research.bench.schedule import class_order
from reelkeep.testing.toy import write_features
from support.samples import SHARED, STORED

V1 = STORED / "v1"


def share_unknown(learner, path, **options):
    return 100 * np.mean([p.unknown for p in learner.predict(path, reject=True, **options)])


CENTRES = np.random.default_rng(0).normal(size=(6, 1, 256))


def scattered(path, counts, seed, recording=0.0):
    """Write clips of which some stray much further than others, as real ones do.

    With `recording`, that share of the variance is common to a class's clips.
    """
    random, labels = np.random.default_rng(seed), np.repeat(*zip(*counts.items(), strict=True))
    rows = [ord(label) - ord("a") for label in labels]
    own = random.normal(size=(len(rows), 1, 256)) * random.lognormal(0, 0.35, (len(rows), 1, 1))
    common = random.normal(size=CENTRES.shape)[rows]
    noise = np.sqrt(1 - recording) * own + np.sqrt(recording) * common
    np.savez(path, features=(CENTRES[rows] + 0.3 * noise).repeat(8, 1), labels=labels)
    return path


@pytest.mark.parametrize("method", ["gist", "finetune"])
def test_the_threshold_of_earlier_tasks_loses_about_the_stated_share(method, tmp_path):
    learner = Learner(method, settings={"epochs": 1} if method == "finetune" else {})
    for seed, counts in enumerate([{"a": 100}, {"b": 100}, {"a": 50, "c": 100}]):
        learner.learn(scattered(tmp_path / "task.npz", counts, seed))
    taught = scattered(tmp_path / "taught.npz", dict.fromkeys("abc", 200), 9)
    assert 1 < share_unknown(learner, taught) < 8
    assert 20 < share_unknown(learner, taught, reject_rate=30) < 40
    assert share_unknown(learner, scattered(tmp_path / "z.npz", {"e": 9, "f": 9}, 9)) == 100


def test_two_clips_of_one_recording_reject_less_of_their_class(tmp_path, monkeypatch):
    def lost():
        learner = Learner()
        learner.learn(scattered(tmp_path / "few.npz", dict.fromkeys("abcd", 2), 1, recording=0.7))
        return share_unknown(learner, scattered(tmp_path / "new.npz", dict.fromkeys("abcd", 50), 2))

    widened = lost()
    monkeypatch.setattr("reelkeep.model.rejection.FEW_CLIPS", 0)
    assert widened < lost() - 25


def test_unknown_on_the_command_line(cli, tmp_path):
    model, other = tmp_path / "model", write_features(tmp_path / "z.npz", {"z": 1})
    cli("learn", model, write_features(tmp_path / "a.npz", {"a": 1, "b": 1}))
    assert "at least two clips" in cli("predict", model, other, "--reject", code=2).err
    cli("learn", model, write_features(tmp_path / "a.npz", {"a": 1}, 1))
    label, score = cli("predict", model, other, "--reject").out.split("\t")[1:]
    assert label == "unknown" and float(score) > 0.99
    answer = cli("predict", model, other, "--reject", "--json").json
    assert answer["unknown"] and answer["familiarity"] < 0.5 and len(answer["top"]) == 2
    assert cli("predict", model, other, "--json").json["label"] in "ab"
    assert "from 0 to 100" in cli("predict", model, other, "--reject-rate", 101, code=2).err


def test_a_model_that_was_never_calibrated_says_so():
    with pytest.raises(ModelError, match="before reelkeep calibrated it"):
        Learner.load(V1 / "models/gist").predict(V1 / "probe.npz", reject=True)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("classes", "clips", "seeds", "most_lost", "least_caught"),
    [(12, 99, [1000, 1993, 2021], 8, 50), (5, 5, range(20), 12, 60)],
)
def test_withheld_ucf16_classes_are_rejected(classes, clips, seeds, most_lost, least_caught):
    data, rates = open_data(SHARED / "data/features/ucf16.npz"), []
    train = take_split(data, "train")
    for seed in seeds:
        random, learner = np.random.default_rng(seed), Learner()
        own = (np.equal(train.labels, name) for name in class_order(train.labels, seed)[:classes])
        rows = [row for mask in own for row in random.permutation(np.flatnonzero(mask))[:clips]]
        learner.learn(train.select(sorted(rows)), cross_validate=False)
        found = learner.evaluate(data, reject=True).rejection
        rates.append((found.false_reject_rate, 100 - found.false_accept_rate))
    lost, caught = np.mean(rates, 0)
    assert lost <= most_lost and caught >= least_caught
