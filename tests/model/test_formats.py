"""What users stored with each format version still opens, whole. These samples never change."""

import hashlib
import json
import shutil
from collections import Counter

import numpy as np
import pytest

from reelkeep import BackboneError, Learner
from reelkeep.core.progress import Progress
from reelkeep.data.identity import identify
from reelkeep.data.sources import open_data
from reelkeep.model.folder import ModelFolder
from reelkeep.site.reviews import Reviews, Selection
from reelkeep.site.store import EventStore
from reelkeep.testing.toy import write_features
from support.samples import STORED, contents, write_classes

V1 = STORED / "v1"
SCORES = json.loads((V1 / "scores.json").read_text())
INSIDE = V1.with_name("v1-inside")
DAILY = V1.with_name("v1-daily")
SPEEDS = V1.with_name("v1-speeds")
V2 = STORED / "v2"
INSIDE_SCORES = json.loads((INSIDE / "scores.json").read_text())


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.slow
def test_a_version_1_model_predicts_as_it_did_and_goes_on(name, tmp_path):
    model = shutil.copytree(V1 / "models" / name, tmp_path / "model")
    with Learner.open(model) as learner:
        for prediction, then in zip(learner.predict(V1 / "probe.npz"), SCORES[name], strict=True):
            assert {c.label: c.score for c in prediction.top} == pytest.approx(then, abs=1e-4)
        assert learner.learn(V1 / "task.npz").skipped == 6
        learner.learn(write_features(tmp_path / "d.npz", {"d": 3}, frames=4, width=8))
    assert Learner.load(model).classes == list("abcd")


def test_a_stored_essential_stays_the_hybrid_that_it_was(tmp_path):
    model = shutil.copytree(V1 / "models/essential", tmp_path / "model")
    settings = Learner.load(model, method="essential").info().settings
    keys = "statistics", "retrieval", "frame_choice", "first_positions", "gradient_norm"
    assert [settings[key] for key in keys] == [True, "anchored", "random", 0, 0]


def test_a_version_1_feature_file_still_fits_its_model_and_its_video():
    data = open_data(V1 / "extracted.npz")
    assert (data.labels, data.encoders[0].framing, data.views.shape) == (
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
    assert snapshot.familiarity.threshold(5) == pytest.approx(then["threshold"], abs=2e-6)
    assert snapshot.record.median_seconds == 1
    assert learner.evaluate({"red": video}).per_class == {"warm": 100}
    learner.forget("warm")
    assert [task.clips for task in learner.info().tasks] == [3, 2]
    assert Learner.undo(model).classes == ["blue", "red", "green"]


def test_a_version_1_model_is_calibrated_anew_once_it_learns():
    learner = Learner.load(DAILY / "model", backbone=INSIDE / "backbone")
    before = learner._model.familiarity
    learner.learn({"new": INSIDE / "probe"})
    after = learner._model.familiarity
    assert before.version_1 and not after.version_1
    assert after.counts.tolist() == [*before.counts, 3] and 0 < after.threshold(5) < 1
    assert not any(each.unknown for each in learner.predict(INSIDE / "probe", reject=True))


@pytest.mark.parametrize("speed", ["int8", "fast"])
def test_the_quick_speeds_give_the_features_that_were_stored(speed, cli, tmp_path):
    options = ["--backbone", SPEEDS / "backbone", "--speed", speed]
    cli("extract", SPEEDS / "clips", *options, "--out", tmp_path / "now.npz")
    then, now = open_data(SPEEDS / f"{speed}.npz"), open_data(tmp_path / "now.npz")
    assert now.encoders[0].identity() == then.encoders[0].identity()
    # Another CPU may round the odd value the other way. Another recipe moves most frames by 0.01.
    assert np.median(np.abs(now.features[0] - then.features[0]).max(-1)) < 0.003


def edited_record(source, target, edit):
    """Copy a model, and change its current snapshot's record as another release would write it."""
    shutil.copytree(source, target)
    manifest = json.loads((target / "model.json").read_text())
    index = json.loads((target / f"snapshots/{manifest['current']}.json").read_text())
    edit(index["record"])
    content = json.dumps(index).encode()
    manifest["current"] = hashlib.sha256(content).hexdigest()
    (target / f"snapshots/{manifest['current']}.json").write_bytes(content)
    (target / "model.json").write_text(json.dumps(manifest))
    return target


def test_version_1_clips_get_their_tasks_and_lengths_and_new_ones_their_full_hash(tmp_path):
    model = shutil.copytree(DAILY / "model", tmp_path / "model")
    before, files = ModelFolder(model).load()[0].record, contents(model)
    clips = [clip for entry in before.classes for clip in entry.clips]
    counts = Counter(clip.task for clip in clips)
    assert [counts[n] for n in range(len(before.tasks))] == [task.clips for task in before.tasks]
    assert {(len(clip.hash), clip.seconds) for clip in clips} == {(16, 1)}
    assert contents(model) == files
    with Learner.open(model, backbone=INSIDE / "backbone") as learner:
        learner.learn(new := write_classes(tmp_path / "clips", ["pink"], [0]))
    (full,) = identify(open_data(new), Progress()).hashes
    (clip,) = ModelFolder(model).load()[0].record.classes[-1].clips
    assert clip[:4] == (full, 2, None, 1)
    assert json.loads((model / "model.json").read_text())["format_version"] == 3
    Learner.undo(model)
    assert ModelFolder(model).load()[0].record == before


def test_what_version_1_did_not_record_is_not_guessed(tmp_path):
    def with_gaps(record):
        for entry in record["classes"]:
            entry |= {"later": {}, "seconds": [7.0]}

    record = ModelFolder(edited_record(DAILY / "model", tmp_path / "m", with_gaps)).load()[0].record
    assert record.median_seconds == 7
    for entry in record.classes:
        tasks = [n for n, task in enumerate(record.tasks) if entry.name in task.classes]
        task = None if tasks[1:] else tasks[0]
        assert {clip[1:4] for clip in entry.clips} == {(task, None, None)}


@pytest.mark.parametrize("speed", ["exact", "int8"])
def test_a_model_whose_pooling_this_release_lacks_is_refused_for_video(speed, tiny, tmp_path):
    def pooled_otherwise(record):
        record["source"]["encoders"][0] |= {"pooling": "maximum", "speed": speed}
        record["source"]["settings"]["speed"] = speed

    with Learner.open(tmp_path / "plain", backbone=tiny) as learner:
        learner.learn({"red": V1 / "red.mp4"})
    learner = Learner.load(edited_record(tmp_path / "plain", tmp_path / "m", pooled_otherwise))
    with pytest.raises(BackboneError, match="maximum, but this reelkeep gives"):
        learner.predict(V1 / "red.mp4")


def test_a_version_2_model_and_feature_file_keep_their_streams(tmp_path):
    model, then = (
        shutil.copytree(V2 / "model", tmp_path / "m"),
        json.loads((V2 / "scores.json").read_text()),
    )
    data = open_data(V2 / "streams.npz")
    assert [spec.family for spec in data.encoders] == ["xclip", "vjepa2"]
    assert [tuple(stream) for stream in data.shape.streams] == [(8, 24), (2, 24), (2, 24)]
    with Learner.open(
        model, backbone=f"{V2 / 'xclip'}+{V2 / 'vjepa2'}", settings={"frames": 4}
    ) as learner:
        answers = [*learner.predict(V2 / "streams.npz"), *learner.predict(V1 / "red.mp4")]
        for answer, scores in zip(answers, then, strict=True):
            assert {c.label: c.score for c in answer.top} == pytest.approx(scores, abs=1e-3)
        assert learner.learn(V2 / "streams.npz").skipped == len(data)
        learner.learn({"red": V1 / "red.mp4"})
    assert Learner.load(model).classes == ["a", "c", "z", "red"]
    assert data.groups == ["x", "y", "x"]
    assert Learner.load(model).forget_group("x").emptied_classes == ("a", "z")


def opened(path):
    return Learner.open(path, backbone=f"{V2 / 'xclip'}+{V2 / 'vjepa2'}")


@pytest.mark.parametrize("sample", ["v2-ranges/kept", "v2-ranges/plain", "v3/model"])
def test_a_model_of_ranges_answers_as_it_did_and_can_be_corrected(sample, tmp_path, monkeypatch):
    model = shutil.copytree(STORED / sample, tmp_path / "model")
    then = json.loads((STORED / sample / "../answers.json").resolve().read_text())
    then = then[sample.partition("/")[2]]
    monkeypatch.chdir(STORED / "v2-ranges")
    for _ in "as stored", "as written again":
        with opened(model) as learner:
            answers = learner.predict("day.csv", reject=True)
            for answer, scores in zip(answers, then["scores"], strict=True):
                assert {c.label: c.score for c in answer.top} == pytest.approx(scores, abs=1e-3)
            assert [a.familiarity for a in answers] == pytest.approx(then["familiarity"], abs=1e-3)
            segments = learner.timeline("day.mp4", reject=False).segments
            assert [[each.label, each.start, each.end] for each in segments] == then["segments"]
            assert learner.learn("day.csv", gaps="idle").skipped == 4
            assert learner.learn("ranges.npz").skipped == 4
    assert Learner.undo(model).classes == ["blue", "idle", "red"]

    (tmp_path / "new.csv").write_text("path,label,start,end\nday.mp4,red,0,3\nday.mp4,blue,6,8\n")
    with opened(model) as learner:
        learner.learn("day.csv", gaps="idle", cross_validate=False)
        report = learner.learn(tmp_path / "new.csv", videos=".", gaps="idle")
    assert report.replaced == {"idle": 2, "red": 1}
    assert learner.info().clips == {"blue": 1, "idle": 1, "red": 1}
    assert learner.info().kept_features == 3 * (sample != "v2-ranges/plain")


def test_a_feature_file_of_ranges_keeps_its_pieces_and_gaps():
    places = open_data(STORED / "v3/ranges.npz").places
    assert [(place.span, place.gap) for place in places[1:3]] == [((6, 8), False), ((2, 4), True)]
    assert [place[:3] for place in places] == [
        place[:3] for place in open_data(STORED / "v2-ranges/ranges.npz").places
    ]


def test_a_model_with_a_zoom_thresholds_and_a_camera_answers_as_it_did(tmp_path):
    sample = STORED / "v3-zoom"
    with opened(shutil.copytree(sample / "model", tmp_path / "model")) as learner:
        for camera, then in json.loads((sample / "answers.json").read_text()).items():
            clips = sample / "wave.mp4", sample / "walk.mp4"
            answers = learner.predict(clips, reject=True, camera=camera or None)
            found = [[each.label, each.top[0].score, each.familiarity] for each in answers]
            assert found == [pytest.approx(each, abs=1e-3) for each in then]


def test_a_model_with_an_onset_detector_and_its_sites_database_go_on(tmp_path):
    sample = shutil.copytree(STORED / "v3-alerts", tmp_path / "sample")
    with Learner.open(sample / "model", backbone=SPEEDS / "backbone") as learner:
        raised = learner.evaluate_alerts(sample / "day.csv").raised
        then = json.loads((sample / "answers.json").read_text())
        assert [[e.start, e.end, e.score] for e in raised] == [pytest.approx(*then, abs=1e-2)]
        store = EventStore(sample / "events.sqlite")
        assert store.next_for("mqtt")[1].id.endswith("1")
        store.close()
        reviews = Reviews(store.path)
        assert [each["verdict"] for each in reviews.events(Selection("all"))] == ["right", "wrong"]
        learner._set_windows(reviews.unsettled())
        assert [each.label for each in learner.clips() if each.group == "ward"] == ["blue", "red"]
