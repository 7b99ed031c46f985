"""Verdicts on a site's events, through its HTTP API."""

import socket
import sqlite3
from contextlib import contextmanager

import numpy as np
import pytest

from reelkeep import Learner, SavedModel, SettingsError, Site, WatchEvent
from reelkeep.encoders import encoding
from reelkeep.inference.events import Notice
from reelkeep.model.reviewed import ReviewedWindow, source_digest
from reelkeep.site import camera as site_camera
from reelkeep.site.reviews import SHOWN, Reviews, Selection
from reelkeep.site.store import EventStore
from support.samples import write_classes, write_recording
from support.serving import Client
from support.sites import running, store_alerts
from support.streaming import eventually, free_port

pytest.importorskip("yaml")


@contextmanager
def reviewing(site_file, cameras, **serve):
    client = Client(free_port())
    with running(site_file(cameras, serve={"port": client.port, **serve})) as (_, wait):
        wait()
        yield client, wait


def give(client, event, verdict, **label):
    assert client.ask("/api/review", [], id=event.id, verdict=verdict, **label)[0] == 200
    eventually(lambda: not client.ask("/api/events")[1]["unsettled"])


def taught(folder):
    return {each.id: each.label for each in Learner.load(folder / "model").clips() if each.group}


@pytest.mark.slow
def test_a_verdict_teaches_the_cameras_and_is_taken_back_exactly(
    site_file, camera, tmp_path, monkeypatch
):
    loads, real = [], encoding.load_onnx_encoder
    monkeypatch.setattr(encoding, "load_onnx_encoder", lambda *a: loads.append(1) or real(*a))
    before, ward = Learner.load(tmp_path / "model"), camera("pink")
    with reviewing(site_file, {"ward": ward.url}) as (client, wait):
        unknown = wait(unknown=True)
        eventually(lambda: unknown.id in str(client.ask("/api/events")[1]["events"]))
        give(client, unknown, "wrong", label="rose")
        wait(label="rose")
        (clip,) = (each for each in Learner.load(tmp_path / "model").clips() if each.group)
        assert (clip.label, clip.group) == ("rose", "ward")

        ward.colour = "red"
        fire = wait(alert="fire")
        give(client, fire, "wrong", label="blue")
        assert sorted(taught(tmp_path).values()) == ["blue", "rose"]
        assert client.ask("/api/rename", [], label="red", to="hot")[0] == 200
        give(client, fire, "right")
        assert sorted(taught(tmp_path).values()) == ["hot", "rose"]
        (week,) = client.ask("/api/events")[1]["weeks"]
        assert (week["alert"], week["reviewed"], week["right"]) == ("fire", 1, 1)
        assert client.ask("/api/rename", [], label="hot", to="red")[0] == 200
        give(client, fire, "skip")
        give(client, unknown, "none")
        assert client.ask("/api/events")[1]["weeks"] == []
    assert len(loads) == 1 and not SavedModel(tmp_path / "model").revision().previous
    after = Learner.load(tmp_path / "model")
    assert after.info() == before.info()
    clips = write_classes(tmp_path / "clips", ["red", "blue", "pink", "purple"], [20])
    answers = (each.predict(clips, reject=True) for each in (before, after))
    for old, new in zip(*answers, strict=True):
        assert (new.label, new.familiarity) == (old.label, pytest.approx(old.familiarity, abs=1e-3))
        assert new.top[0].score == pytest.approx(old.top[0].score, abs=1e-3)


@pytest.mark.slow
def test_a_verdict_outlives_a_busy_model_and_a_restart(site_file, tmp_path):
    cameras = {"ward": str(write_recording(tmp_path / "day.mp4", {"red": 2}))}
    with SavedModel(tmp_path / "model").locked(), reviewing(site_file, cameras) as (client, wait):
        assert client.ask("/api/review", [], id=wait(alert="fire").id, verdict="right")[0] == 200
        eventually(lambda: client.ask("/api/cameras")[1]["cameras"][0]["states"] == ["ended"])
        assert client.ask("/api/events")[1]["unsettled"] == 1
    with reviewing(site_file, cameras):
        assert list(eventually(lambda: taught(tmp_path)).values()) == ["red"]


@pytest.mark.slow
def test_verdicts_follow_renames_undos_other_reviewers_and_a_damaged_model(site_file, tmp_path):
    cameras, model = (
        {"ward": str(write_recording(tmp_path / "day.mp4", {"red": 2}))},
        tmp_path / "model",
    )
    with reviewing(site_file, cameras) as (client, wait):
        fire = wait(alert="fire")

        def shown():
            return client.ask(f"/api/events?id={fire.id}")[1]["event"]

        with Learner.open(model) as learner:
            assert (
                client.ask("/api/review", [], id=fire.id, verdict="wrong", label="blue")[0] == 200
            )
            learner.rename("blue", "navy")
            learner.rename("red", "hot")
        assert eventually(lambda: taught(tmp_path) and shown()["label"] == "hot")
        assert list(taught(tmp_path).values()) == ["navy"]
        assert not Learner.load(model)._model.counts_likeness  # As before the verdict.
        assert client.ask("/api/review", [], id=fire.id, verdict="skip", seen="none")[0] == 409

        eventually(lambda: shown()["settled"])
        Learner.undo(model)
        assert shown()["is_lost"]
        give(client, fire, "wrong", label="navy")
        assert list(taught(tmp_path).values()) == ["navy"]

        with Learner.open(model) as learner:
            learner.learn(write_classes(tmp_path / "new", ["pink"], [0]))
            learner.rename("pink", "red")
        give(client, fire, "right")
        assert list(taught(tmp_path).values()) == ["hot"]

        with Learner.open(model) as learner:
            learner.learn(tmp_path / "new", keep_features=False)
        assert "must stay" in client.ask("/api/review", [], id=fire.id, verdict="none")[1]["error"]
        (model / "model.json").write_text("{")
        assert shown()["verdict"] == "right" and client.ask("/api/model")[0] == 200


@pytest.mark.parametrize(
    "renames", [[("red", "hot"), ("blue", "red")], [("red", "x"), ("blue", "red"), ("x", "blue")]]
)
def test_events_follow_a_class_whose_name_was_taken_meanwhile(renames, tuned_model, tmp_path):
    store_alerts(tmp_path, 1)
    reviews, learner = Reviews(tmp_path / "site-data/events.sqlite"), Learner.load(tuned_model)
    reviews.follow_renames(learner._model.record)
    for old, new in renames:
        learner.rename(old, new)
    for _ in range(2):
        reviews.follow_renames(learner._model.record)
        (event,) = reviews.events(Selection())
        assert (event["label"],) == learner.info().alerts["fire"].classes != ("red",)


def test_the_page_has_the_access_rules_of_serve(site_file, camera):
    cameras, allowed = {"ward": camera("red").url}, {"Authorization": "Bearer a"}
    with reviewing(site_file, cameras, token="a", read_only=True) as (client, wait):
        own = wait(alert="fire").id
        for route in "cameras", "events", f"event-clip?id={own}", "clips?label=red":
            assert client.ask(f"/api/{route}")[0] == 401
        for route in "review", "move-clip", "remove-clip":
            assert client.ask(f"/api/{route}", [], allowed, id=own, verdict="right")[0] == 403
        assert client.ask("/api/cameras", None, allowed | {"Host": "videos.test"})[0] == 403
        assert client.ask(f"/api/event-clip?id={own}", None, allowed)[0] == 404
        for route in "event-clip?id=../../model/model", "events?show=x", "events?older_than=²":
            assert client.ask(f"/api/{route}".replace("²", "%C2%B2"), None, allowed)[0] == 400


def test_a_page_that_cannot_be_served_says_why(site_file, tuned_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        path = site_file({"a": "rtsp://127.0.0.1:9/"}, serve={"port": taken.getsockname()[1]})
        with pytest.raises(SettingsError, match="serve: Cannot listen"):
            Site(path).run()
    path = site_file({"a": "0"}, serve={}, model=f"{tuned_model}.onnx")
    with pytest.raises(SettingsError, match="not an export"):
        Site(path)


def test_only_a_few_near_misses_are_kept_and_none_is_sent(site_file, tmp_path):
    store = EventStore(tmp_path / "events.sqlite")
    store.register("hook")
    settings = Site(site_file({"a": "0"}, serve={}))._settings
    own = site_camera.Camera("a", False, settings, [], None, None, store, None)
    for number in range(20):
        event = WatchEvent("start", "red", 0, 0.4, False, "now", str(number), "a", "fire")
        own.nearly_raised(Notice(event, np.ones((8, 24))))
    kinds = [each["kind"] for each in Reviews(store.path).events(Selection())]
    assert kinds == ["near_miss"] * site_camera.KEPT_FOR_REVIEW and not store.next_for("hook")
    store.close()


def test_windows_of_other_features_teach_nothing_and_many_ask_for_tuning(site_file, tmp_path):
    learner = Learner.load(tmp_path / "model")
    model, random = learner._model, np.random.default_rng(0)

    def windows(source):
        features = random.normal(size=(5, *model.classifier.shape))
        return {
            f"{n:032}": ReviewedWindow("red", "a", "now", features[n], source) for n in range(5)
        }

    learner._set_windows(windows("another backbone"))
    assert learner._model is model and not learner.info().outdated_alerts
    learner._set_windows(windows(source_digest(model.record.source.encoders)))
    assert learner.info().outdated_alerts == ("fire",)
    learner.learn(write_classes(tmp_path / "more", ["pink"]))
    learner._set_windows(dict.fromkeys(windows(None)))
    assert learner.info().clips == {"blue": 8, "green": 8, "red": 8, "pink": 3}


def test_a_page_of_events_costs_the_same_among_many(tmp_path, monkeypatch):
    """SQLite's own count of its steps stands in for time."""
    steps, real = [], sqlite3.connect

    def counting(*arguments):
        (database := real(*arguments)).set_progress_handler(lambda: steps.append(1), 100)
        return database

    store_alerts(tmp_path, 20_000)
    monkeypatch.setattr(sqlite3, "connect", counting)
    reviews = Reviews(tmp_path / "site-data/events.sqlite")
    day = {"since": "2026-01-03T00", "until": "2026-01-04T00"}
    for show in SHOWN:
        for own in {}, day:
            steps.clear()
            reviews.events(Selection(show, **own), older_than=3000)
            assert len(steps) < (300 if own else 100), (show, own)  # At most one day is read.
    first = reviews.events(Selection(camera="camera 1", **day))
    second = reviews.events(Selection(camera="camera 1", **day), first[-1]["number"])
    assert [each["number"] for each in first + second] == list(range(4320, 4120, -2))
