"""What users stored with each format version still opens, whole. These samples never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from reelkeep import Learner
from reelkeep.core.progress import Progress
from reelkeep.data.identity import identify
from reelkeep.data.sources import open_data
from reelkeep.engine.familiarity import Familiarity
from reelkeep.storage.folder import ModelFolder
from reelkeep.testing.toy import write_features

V1 = Path(__file__).parent / "stored/v1"
SCORES = json.loads((V1 / "scores.json").read_text())
INSIDE = V1.with_name("v1-inside")
DAILY = V1.with_name("v1-daily")
SPEEDS = V1.with_name("v1-speeds")
INSIDE_SCORES = json.loads((INSIDE / "scores.json").read_text())


@pytest.mark.parametrize("name", SCORES)
def test_a_version_1_model_predicts_as_it_did_and_goes_on(name, tmp_path):
    model = shutil.copytree(V1 / "models" / name, tmp_path / "model")
    with Learner.open(model) as learner:
        for prediction, then in zip(learner.predict(V1 / "probe.npz"), SCORES[name], strict=True):
            assert {c.label: c.score for c in prediction.top} == pytest.approx(then, abs=1e-4)
        assert learner.learn(V1 / "task.npz").skipped == 6
        learner.learn(write_features(tmp_path / "d.npz", {"d": 3}, frames=4, width=8))
    assert Learner.load(model).classes == list("abcd")


def test_a_version_1_feature_file_still_fits_its_model_and_its_video():
    data = open_data(V1 / "extracted.npz")
    assert (data.labels, data.spec.framing, data.views.shape) == (
        ["blue", "red"],
        "squash",
        (2, 1, 2, 24),
    )
    with np.load(V1 / "extracted.npz") as arrays:
        np.testing.assert_array_equal(data.features, arrays["features"])
    assert identify(open_data({"red": V1 / "red.mp4"}), Progress()).hashes == data.hashes[1:]
    learner = Learner.load(V1 / "model-with-spec")
    assert learner.evaluate(V1 / "extracted.npz").accuracy == 100
    assert learner.learn(V1 / "extracted.npz").skipped == 2


def test_version_1_results_give_a_report(cli, tmp_path):
    shutil.copy(V1 / "results.json", tmp_path)
    cli("report", tmp_path)
    assert "gist,100" in (tmp_path / "tables/summary.csv").read_text()


@pytest.mark.parametrize("name", INSIDE_SCORES)
def test_a_version_1_model_with_prompts_or_an_adapter_does_too(name, tmp_path):
    model, backbone = shutil.copytree(INSIDE / "models" / name, tmp_path / "m"), INSIDE / "backbone"
    with Learner.open(model, backbone=backbone) as learner:
        predictions = learner.predict(INSIDE / "probe")
        for prediction, then in zip(predictions, INSIDE_SCORES[name], strict=True):
            assert {c.label: c.score for c in prediction.top} == pytest.approx(then, abs=1e-3)
        learner.learn({"z": INSIDE / "probe/z"})
    assert Learner.load(model).classes == list("abcz")


def test_a_version_1_model_keeps_its_calibration_lengths_former_names_and_undo(tmp_path):
    model = shutil.copytree(DAILY / "model", tmp_path / "model")
    then, video = json.loads((DAILY / "answers.json").read_text()), V1 / "red.mp4"
    learner = Learner.load(model, backbone=INSIDE / "backbone")
    answers = learner.predict([video, INSIDE / "probe"], reject=True)
    assert [answer.label for answer in answers] == then["labels"]
    assert [a.familiarity for a in answers] == pytest.approx(then["familiarity"], abs=1e-4)
    snapshot = ModelFolder(model).load()[0]
    assert Familiarity.of(snapshot).threshold(5) == pytest.approx(then["threshold"], abs=2e-6)
    assert snapshot.record.median_seconds == 1
    assert learner.evaluate({"red": video}).per_class == {"warm": 100}
    learner.forget("warm")
    assert [task.clips for task in learner.info().tasks] == [3, 2]
    assert Learner.undo(model).classes == ["blue", "red", "green"]


@pytest.mark.parametrize("speed", ["int8", "fast"])
def test_the_quick_speeds_give_the_features_that_were_stored(speed, cli, tmp_path):
    options = ["--backbone", SPEEDS / "backbone", "--speed", speed]
    cli("extract", SPEEDS / "clips", *options, "--out", tmp_path / "now.npz")
    then, now = open_data(SPEEDS / f"{speed}.npz"), open_data(tmp_path / "now.npz")
    assert now.spec.identity() == then.spec.identity()
    # Another CPU may round the odd value the other way. Another recipe moves most frames by 0.01.
    assert np.median(np.abs(now.features[0] - then.features[0]).max(-1)) < 0.003
