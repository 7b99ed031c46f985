"""The online rule, tuning it, and evaluating it."""

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import AlertRule, DataError, Export, Learner
from reelkeep.data.clips import Clip
from reelkeep.inference import recorded_windows
from reelkeep.inference.alerts import Alarm, Evidence
from reelkeep.inference.evaluate_alerts import Recording, Scored, outcome, poisson_interval
from reelkeep.inference.events import NearMiss
from reelkeep.inference.predictor import ModelBackend
from reelkeep.model.onset import with_detectors_corrected
from reelkeep.model.push import _anonymous
from reelkeep.model.reviewed import ReviewedWindow, source_digest
from reelkeep.model.thresholds import Thresholds
from support.samples import write_classes, write_recording

RULE = AlertRule(("a",), threshold=0.5, window=1, stride=1, hold=0)
DAYS = {
    "one": {"green": 3, "red": 2, "blue": 3},
    "two": {"blue": 3, "red": 2, "green": 2},
    "three": {"green": 2, "blue": 2, "red": 2},
}


def changes(scores, **settings):
    alarm, rule = Alarm(), replace(RULE, **settings)
    found = [alarm.add(rule, Evidence(second, score, "a")) for second, score in enumerate(scores)]
    return [(each.kind, each.seconds) for each in (*found, alarm.end()) if each]


def test_the_rule_on_worked_examples():
    assert changes([0, 1, 0, 0, 0]) == [("start", 1), ("end", 1)]
    assert changes([1, 0, 1, 0, 0, 1]) == [("start", 0), ("end", 2), ("start", 5), ("end", 5)]
    assert changes([1, 0, 1, 1, 1], hold=1) == [("start", 3), ("end", 4)]
    assert changes([0.49, 0.49]) == []


@given(st.lists(st.floats(0, 1), max_size=30), st.integers(0, 3))
def test_an_alert_is_raised_exactly_if_its_score_holds(scores, hold):
    found = changes(scores, hold=hold)
    assert [kind for kind, _ in found] == ["start", "end"] * (len(found) // 2)
    passed = "".join("01"[score >= 0.5] for score in scores)
    first = passed.find("1" * (hold + 1))
    assert found[:1] == ([("start", first + hold)] if first >= 0 else [])


def test_an_alarm_that_never_stops_is_a_false_one():
    recording = Recording(Path("a.mp4"), [Clip(Path("a.mp4"), "a", "", 0, 5)])
    scored = Scored(recording, 3600, ["a"], [*range(1, 3601)], [np.ones(1)] * 3600, None)
    metrics = outcome("alarm", RULE, [(scored, scored.evidence(["a"]))]).metrics
    assert (metrics.found, metrics.false) == (1, 1)


def test_the_interval_is_the_one_in_the_tables():
    assert poisson_interval(0) == pytest.approx((0, 3.689), abs=1e-3)
    assert poisson_interval(5) == pytest.approx((1.623, 11.668), abs=1e-3)


def write_days(folder, days=DAYS, labels=None):
    """`labels` gives some colours another label than their name."""
    rows = ["path,label,start,end"]
    for day, colours in days.items():
        write_recording(folder / f"{day}.mp4", colours, crf=str(20 + len(rows)))
        start = 0
        for colour, seconds in colours.items():
            label = (labels or {}).get((day, colour), colour)
            rows.append(f"{day}.mp4,{label},{start},{(start := start + seconds)}")
    (folder / "days.csv").write_text("\n".join(rows))
    return folder / "days.csv"


@pytest.fixture
def model(colour_model, tmp_path):
    return shutil.copytree(colour_model, tmp_path / "model")


def test_tuning_stores_a_rule_and_reports_its_figures(cli, model, tmp_path, encoded):
    command = "tune", model, write_days(tmp_path), "--alert", "fire=red"
    tuned = cli(*command, "--json", "--report", tmp_path / "page.html").json
    figures = tuned["alerts"]["fire"]
    assert [figures[key] for key in ("events", "found", "false", "false_per_hour")] == [3, 3, 0, 0]
    assert figures["interval"] == pytest.approx([0, 3.689 * 3600 / 21], rel=1e-3)
    assert 0 < figures["median_delay"] <= figures["longest_delay"] <= 1.5
    assert Learner.load(model).info().alerts["fire"].classes == ("red",)
    page = (tmp_path / "page.html").read_text()
    assert "89 hours for under one a day" in page and page.count("There are none") == 2

    assert encoded
    encoded.clear()
    assert "fire finds 3 of 3 events" in cli("tune", model, tmp_path / "days.csv").out
    assert not encoded
    assert cli("evaluate", model, tmp_path / "days.csv", "--alerts", "--json").json["alerts"] == {
        "fire": figures
    }


def test_a_second_tuning_decodes_only_a_recording_whose_cache_is_damaged(
    model, tmp_path, encoded, cache_folder, monkeypatch
):
    days, decoded, real = write_days(tmp_path), [], recorded_windows.stream_frames
    monkeypatch.setattr(
        recorded_windows, "stream_frames", lambda *given: decoded.append(1) or real(*given)
    )
    first = (learner := Learner.load(model)).tune(days, {"fire": "red"})
    assert len(decoded) == 3
    encoded.clear()
    assert learner.tune(days) == first and len(decoded) == 3 and not encoded

    max(cache_folder.rglob("*-*.f32")).write_bytes(b"damaged")
    assert learner.tune(days).alerts == first.alerts and (len(decoded), len(encoded)) == (4, 1)

    for day in DAYS:
        learner.learn(days)
        learner.forget_clips(tmp_path / f"{day}.mp4")
        learner.save(model)
        assert len(list(cache_folder.rglob("*.windows"))) == 2 - list(DAYS).index(day)


def test_a_second_timeline_encodes_nothing_until_its_recording_is_forgotten(
    model, tmp_path, encoded
):
    learner, video = Learner.load(model), write_days(tmp_path).with_name("two.mp4")
    learner.learn(tmp_path / "days.csv")
    first = learner.timeline(video)
    encoded.clear()
    assert learner.timeline(video) == first and not encoded
    learner.forget_clips(video)
    learner.save(model)
    learner.timeline(video)
    assert encoded


def test_misses_and_false_alerts_are_counted_and_shown(cli, model, tmp_path):
    cli("tune", model, write_days(tmp_path), "--alert", "<b>=red")
    (other := tmp_path / "other").mkdir()
    wrong = write_days(other, labels={("one", "red"): "green", ("two", "blue"): "red"})
    wrong.write_text(wrong.read_text().replace("two.mp4,red,0,3", "two.mp4,red,0,1"))
    page = tmp_path / "page.html"
    result = cli("evaluate", model, wrong, "--alerts", "--json", "--report", page).json
    figures = result["alerts"]["<b>"]
    assert [figures[key] for key in ("events", "found", "false")] == [3, 2, 1]
    assert figures["false_per_hour"] == pytest.approx(3600 / 21)
    assert [(each["input"], each["start"]) for each in result["missed"]] == [
        (str(other / "two.mp4"), 0)
    ]
    assert page.read_text().count("data:image/jpeg") == 2 and "<b><b>" not in page.read_text()

    assert "No setting of the alert" in cli("tune", model, wrong, code=2).err
    allowed = cli("tune", model, wrong, "--false-per-hour", 200, "--json").json
    assert allowed["alerts"]["<b>"]["found"] >= 2 and allowed["curves"]["<b>"][0] == [0, 0]


def test_a_recording_is_scored_without_its_own_clips(model, tmp_path):
    days = write_days(tmp_path, DAYS | {"four": {"green": 2, "yellow": 2}})
    learner = Learner.load(model)
    learner.learn(days)
    # Only that recording shows yellow, so nothing that is held out can find it.
    with pytest.raises(DataError, match="No setting of the alert 'sun' finds an event"):
        learner.tune(days, {"sun": "yellow"})
    figures = learner.tune(days, {"warm": ["red", "yellow"]}).alerts["warm"]
    assert figures.events == 4 and figures.found >= 3
    assert learner.evaluate_alerts(days).learned_from == 4


def test_what_cannot_be_held_out_is_refused(tiny, tmp_path):
    learner, days = Learner("replay", tiny, settings={"epochs": 1}), write_days(tmp_path)
    learner.learn(days)
    with pytest.raises(DataError, match="replay cannot hold out"):
        learner.tune(days, {"fire": "red"})


@pytest.mark.slow
def test_watching_a_file_raises_the_alerts_of_its_evaluation(cli, model, tmp_path, monkeypatch):
    days = write_days(tmp_path, {"one": {"green": 1, "red": 2, "blue": 1}})
    with Learner.open(model) as learner:
        (raised,) = learner.tune(days, {"fire": "red"}).raised
        learner.export(tmp_path / "model.onnx")
    real = ModelBackend.score_window

    def slow(*arguments):
        time.sleep(0.7)
        return real(*arguments)

    monkeypatch.setattr(ModelBackend, "score_window", slow)
    monkeypatch.setattr(Thresholds, "rejects", lambda *_: np.True_)
    out = cli("watch", model, tmp_path / "one.mp4", "--json", "--reject").out
    events = list(map(json.loads, out.splitlines()))
    start, end = (each for each in events if each["alert"] == "fire")
    assert (start["time"], end["time"], end["score"]) == (raised.start, raised.end, raised.score)
    assert {each["label"] for each in events if not each["alert"]} == {"unknown"}
    assert start["id"] == end["id"] and start["label"] == "red"
    assert len({each["id"] for each in events}) == len(events) / 2
    monkeypatch.undo()
    exported = [
        e.time for e in Export(tmp_path / "model.onnx").watch(tmp_path / "one.mp4") if e.alert
    ]
    assert exported == [raised.start, raised.end]


def test_alerts_follow_their_classes(cli, model, tmp_path):
    cli("tune", model, write_days(tmp_path), "--alert", "a=red", "--alert", "b=red,blue")

    def classes():
        return {name: rule.classes for name, rule in Learner.load(model).info().alerts.items()}

    cli("rename", model, "red", "hot")
    assert (
        classes() == {"a": ("hot",), "b": ("hot", "blue")}
        and "b=hot,blue" in cli("info", model).out
    )
    assert "'a' is gone with its last class" in cli("forget", model, "hot").err
    assert classes() == {"b": ("blue",)}
    cli("forget", model, "--alert", "b")
    assert classes() == {}


def test_what_cannot_be_tuned_says_why(cli, model, tmp_path):
    days = write_days(tmp_path, {"one": {"green": 2, "red": 2}})
    for flags, cause in [
        ([], "Name one with --alert"),
        (["--alert", "red"], "NAME=CLASS"),
        (["--alert", "a=pink"], "no class 'pink'"),
        (["--alert", "a=blue"], "no event of blue"),
        (["--alert", "a=red,green,blue"], "not all"),
        (["--alert", "camera_lost=red"], "another name"),
        (["--alert", "a=red", "--false-per-hour", "nan"], "from 0 up"),
    ]:
        assert cause in cli("tune", model, days, *flags, code=2).err
    assert "`reelkeep tune`" in cli("evaluate", model, days, "--alerts", code=2).err
    cli("tune", model, days, "--alert", "a=red")
    assert (
        "share one window"
        in cli("tune", model, days, "--alert", "b=green", "--window", 2, code=2).err
    )


def test_an_onset_raises_an_alert_that_lasts_while_its_classes_do():
    alarm, rule = Alarm(), replace(RULE, threshold=0.99, onset=0.4)
    windows = [(0.6, 0), (0.1, 0.5), (0.6, 0), (0.6, 0), (0, 0), (0, 0), (1, 0)]
    found = (alarm.add(rule, Evidence(n, w[0], "a", w[1])) for n, w in enumerate(windows))
    assert [each[:2] for each in found if each] == [("start", 1), ("end", 3), ("start", 6)]


def test_a_near_miss_is_the_best_window_of_a_stretch_that_raises_nothing():
    def near_misses(scores):
        alarm, near, found = Alarm(), NearMiss(), []
        for second, score in enumerate(scores):
            alarm.add(RULE, window := Evidence(second, score, "a"))
            found.append(near.add(RULE, window, second, alarm.is_raised))
        return [features for _, features in filter(None, found)]

    assert near_misses([0, 0.35, 0.45, 0.4, 0.4, 0.4, 0.4, 0, 0.4, 0, 0]) == [2, 8]
    assert near_misses([0.4, 0.6, 0.4, 0.4, 0.4, 0.4, 0, 0.2, 0, 0]) == []


def write_onsets(folder):
    """Red is an event only right after blue, which a window of its beginning shows."""
    rows = ["path,label,start,end,group"]
    for day in range(6):
        story = {"green": 2 + day % 2, "#f00": 2, "lime": 1, "blue": 2, "red": 2, "#080": 1}
        write_recording(folder / f"{day}.mp4", story, crf=str(20 + day))
        rows.append(f"{day}.mp4,red,{7 + day % 2},{9 + day % 2},person {day}")
    (days := folder / "days.csv").write_text("\n".join(rows[:-1]))
    (unseen := folder / "unseen.csv").write_text("\n".join([rows[0], rows[-1]]))
    return days, unseen


@pytest.mark.slow
def test_an_onset_detector_finds_what_the_classes_cannot_and_goes_with_its_recordings(
    model, tmp_path, caplog
):
    days, unseen = write_onsets(tmp_path)
    with Learner.open(model) as learner:
        learner.learn(days)
        tuned = learner.tune(days, {"fire": "red"}, false_per_hour=400)
        learner.export(tmp_path / "model.onnx")
    assert tuned.rules["fire"].onset and tuned.alerts["fire"].found == 5

    learner = Learner.load(model)
    (raised,) = learner.evaluate_alerts(unseen).raised
    assert not raised.false
    events = Export(tmp_path / "model.onnx").watch(tmp_path / "5.mp4")
    assert [each.time for each in events if each.alert] == [raised.start, raised.end]

    learner.remove_clips([each.id for each in learner.clips() if "1.mp4#" in each.name][:2])
    assert learner.info().alerts["fire"].onset
    learner.forget_clips(tmp_path / "0.mp4")
    assert learner.info().outdated_alerts == ("fire",)
    assert learner.info().alerts["fire"].onset is None and not learner._model.onset_arrays
    assert "lost its onset detector" in caplog.text


@pytest.mark.slow
def test_recordings_that_were_only_tuned_on_can_be_forgotten(model, tmp_path, cache_folder):
    days, unseen = write_onsets(tmp_path)
    days.write_text(days.read_text() + "\n0.mp4,green,0,2,visitor")
    with Learner.open(model) as learner:
        assert learner.tune(days, {"fire": "red"}, false_per_hour=400).rules["fire"].onset
    assert "person" not in _anonymous(learner._model).record.model_dump_json()

    def left_after(forget):
        with Learner.open(shutil.copytree(model, tmp_path / "copy")) as learner:
            forget(learner)
        shutil.rmtree(tmp_path / "copy")
        assert not learner._model.onset_arrays
        assert "person" not in learner._model.record.model_dump_json()
        return len(list(cache_folder.rglob("*.windows")))

    with pytest.raises(DataError, match="none of these clips"):
        learner.forget_clips(unseen)
    assert left_after(lambda learner: learner.forget_group("visitor")) == 4
    assert left_after(lambda learner: learner.forget_clips(days)) == 0
    left_after(lambda learner: learner.forget_clips(tmp_path / "2.mp4"))
    left_after(lambda learner: learner.forget_group("person 3"))


@pytest.mark.slow
def test_a_verdicts_correction_outlives_the_kept_features(model, tmp_path):
    learner = Learner.load(model)
    learner.tune(write_onsets(tmp_path)[0], {"fire": "red"}, false_per_hour=400)
    detector, source = ModelBackend(learner._model).onsets["fire"], learner._model.record.source
    windows = np.random.default_rng(0).normal(size=(1, *detector.shape[:2]))
    window = ReviewedWindow("red", "ward", "now", windows[0], source_digest(source.encoders))
    learner._set_windows({"0" * 32: window})

    def score(own):
        return ModelBackend(with_detectors_corrected(own)).onsets["fire"].scores(windows)

    corrected, pushed = score(learner._model), _anonymous(learner._model)
    assert corrected > detector.scores(windows) + 0.1
    learner.learn(write_classes(tmp_path / "more", ["pink"]), keep_features=False)
    for own in pushed, learner._model:
        assert score(own) == pytest.approx(corrected, abs=1e-4)
