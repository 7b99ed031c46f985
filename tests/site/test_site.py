"""Running a site, on cameras, webhooks and a broker that the tests start on loopback."""

import io
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from itertools import pairwise

import av
import numpy as np
import pytest

from reelkeep import Learner
from reelkeep.encoders import encoding
from reelkeep.inference.predictor import ModelBackend
from reelkeep.site import health, reloading
from reelkeep.site.alert_clips import AlertClips
from reelkeep.site.mqtt import Mqtt
from reelkeep.site.site_file import ClipSettings, MqttSettings, SiteFile
from reelkeep.site.turns import Turns
from support.samples import write_classes, write_recording
from support.sites import running, stored
from support.streaming import (
    MOSQUITTO,
    PASSWORD,
    broker,
    eventually,
    free_port,
    http_server,
    jpeg,
    self_signed,
    send_motion_jpeg,
    send_whole,
    subscriber,
)

pytest.importorskip("yaml")
needs_broker = pytest.mark.skipif(not MOSQUITTO, reason="needs the MQTT broker mosquitto")


def mqtt(port, **more):
    return {"host": "127.0.0.1", "port": port, "user": "site", "password": PASSWORD} | more


@pytest.mark.slow
def test_cameras_share_an_encoder_and_fail_alone(
    site_file, camera, receiver, tmp_path, monkeypatch
):
    monkeypatch.setattr(health, "LOST_SECONDS", 3)
    loads, real = [], encoding.load_onnx_encoder
    monkeypatch.setattr(encoding, "load_onnx_encoder", lambda *a: loads.append(1) or real(*a))
    ward, hall = camera("green"), camera("red")
    cameras = {"ward": ward.url, "hall": {"source": hall.url, "alerts": []}}
    cameras["odd"] = {"source": camera("red").url, "region": [0, 0, 640, 480]}
    with receiver() as hook:
        clips = {"before": 1, "after": 1}
        with running(site_file(cameras, webhooks=[hook.url], clips=clips)) as (events, wait):
            wait(camera="hall", label="red")
            wait(camera="ward", label="green")
            hall.colour, ward.colour = None, "red"
            fire = wait(camera="ward", alert="fire", event="start")
            lost = wait(camera="hall", alert="camera_lost")
            wait(camera="odd", alert="camera_lost")
            hall.colour = "blue"
            wait(id=lost.id, event="end")
    assert len(loads) == 1 and {e.camera for e in events if e.alert == "fire"} == {"ward"}
    assert hook.got == list(map(vars, events)) == list(map(json.loads, stored(tmp_path)))
    ended = {each.id for each in events if each.event == "end"}
    assert [
        (e.camera, e.alert) for e in events if e.id not in ended and e.alert != "camera_overloaded"
    ] == [("odd", "camera_lost")]
    (npy,) = stored(tmp_path, f"SELECT npy FROM features WHERE id = '{fire.id}'")
    assert np.load(io.BytesIO(npy)).shape == (8, 24)

    (clip,) = (tmp_path / "site-data/clips").iterdir()
    with av.open(clip) as file:
        stream, frames = (
            file.streams.video[0],
            [f.to_ndarray(format="rgb24") for f in file.decode()],
        )
        assert (clip.stem, stream.codec.name, stream.pix_fmt) == (fire.id, "h264", "yuv420p")
        assert (
            file.duration / 1e6 == pytest.approx(2, abs=0.5)
            and frames[-1].mean((0, 1)).argmax() == 0
        )


@pytest.mark.slow
def test_a_camera_that_is_never_scored_is_lost_until_it_is(site_file, camera, monkeypatch):
    monkeypatch.setattr(health, "LOST_SECONDS", 1)
    monkeypatch.setattr("reelkeep.site.camera.RESTART_SECONDS", 0)
    path = site_file({"ward": camera("green").url})
    with monkeypatch.context() as patch:
        patch.setattr(ModelBackend, "score_window", lambda *_: 1 / 0)
        with running(path) as (events, wait):
            lost = wait(alert="camera_lost")
    assert events == [lost]
    with running(path) as (_, wait):
        wait(id=lost.id, event="end")


@pytest.mark.slow
def test_a_recording_in_place_of_a_camera_is_played_once_and_the_camera_awaited(
    site_file, tmp_path
):
    video, visits = write_recording(tmp_path / "a.mkv", {"green": 2}).read_bytes(), []

    def answer(request):
        visits.append(1)
        if len(visits) <= 3:
            return send_whole(request, video, "video/x-matroska")
        send_motion_jpeg(request, map(jpeg, ["red"] * 600))

    with http_server(answer) as url, running(site_file({"ward": url})) as (events, wait):
        wait(alert="fire")
    assert [each.event for each in events if each.label == "green"] == ["start", "end"]


@needs_broker
def test_a_message_that_the_broker_drops_is_not_taken(tmp_path):
    with broker(port := free_port(), tmp_path, rights="read #"):
        client = Mqtt(MqttSettings(**mqtt(port)), None)
        assert client.check() == "it does not allow messages on reelkeep/check"
        client.close()


@pytest.mark.slow
def test_files_end_the_run_and_leave_no_picture(cli, site_file, tmp_path):
    write_recording(tmp_path / "a.mp4", {"red": 2})
    out = cli("run", site_file({"no": "a.mp4"})).out
    assert "\tno\tstart\tred\t" in out and "alert fire" in out
    assert {path.suffix for path in (tmp_path / "site-data").rglob("*")} <= {".sqlite", ".lock"}


@pytest.mark.slow
def test_a_frozen_camera_and_an_overloaded_one_are_events(site_file, camera, monkeypatch):
    monkeypatch.setattr(health, "FROZEN_SECONDS", 2)
    real = ModelBackend.score_window
    monkeypatch.setattr(ModelBackend, "score_window", lambda *a: time.sleep(1.5) or real(*a))
    cameras = {"still": camera("green", noise=0).url, "busy": camera("green", noise=60).url}
    with running(site_file(cameras)) as (events, wait):
        wait(camera="still", alert="camera_frozen")
        wait(camera="busy", alert="camera_overloaded")
    assert not [each for each in events if (each.camera, each.alert) == ("busy", "camera_frozen")]


@pytest.mark.slow
def test_a_new_model_is_picked_up_and_a_damaged_one_is_not(
    site_file, camera, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.05)
    loads, real = [], encoding.load_onnx_encoder
    monkeypatch.setattr(encoding, "load_onnx_encoder", lambda *a: loads.append(1) or real(*a))
    ward, model = camera("green"), tmp_path / "model"
    with running(site_file({"ward": ward.url})) as (_, wait):
        wait(label="green")
        with Learner.open(model) as learner:
            learner.rename("green", "calm")
        wait(label="calm")
        assert len(loads) == 1
        whole = (model / "model.json").read_bytes()
        (model / "model.json").write_bytes(whole[:20])
        eventually(lambda: "the old one goes on" in caplog.text)
        ward.colour = "red"
        wait(alert="fire")
        (model / "model.json").write_bytes(whole)
        with Learner.open(model) as learner:  # Another window makes the camera connect again.
            learner.learn(write_classes(tmp_path / "more", ["yellow"], range(8)))
            write_recording(tmp_path / "a.mp4", {"blue": 3, "yellow": 3})
            (tmp_path / "a.csv").write_text("path,label,start,end\na.mp4,yellow,3,6\n")
            learner.forget_alert("fire")
            learner.tune(tmp_path / "a.csv", {"sun": "yellow"}, window=1.5)
        wait(alert="fire", event="end")
        ward.colour = "yellow"
        assert wait(alert="sun").time > wait(alert="fire").time


@pytest.mark.slow
def test_a_running_camera_takes_the_stride_of_its_first_alert(
    site_file, camera, tuned_model, tmp_path, monkeypatch
):
    starts, real = [], ModelBackend.score_window

    def noting(backend, start, frames):
        starts.extend([start] if backend.alerts else [])
        return real(backend, start, frames)

    monkeypatch.setattr(ModelBackend, "score_window", noting)
    path = site_file({"ward": camera("green", noise=60).url})
    with Learner.open(tmp_path / "model") as learner:
        learner.forget_alert("fire")
    with running(path) as (_, wait):
        wait(camera="ward", alert=None)
        with Learner.open(tmp_path / "model") as learner:
            rule = learner.tune(tuned_model.with_name("day.csv"), {"fire": "red"}).rules["fire"]
        eventually(lambda: len(starts) > 3)
    stride = round(rule.stride / rule.window * learner._predictor().window_frames)
    assert min(later - earlier for earlier, later in pairwise(starts)) >= stride > 1


@pytest.mark.slow
def test_watch_picks_up_a_new_model_too(tuned_model, camera, tmp_path):
    model, url = shutil.copytree(tuned_model, tmp_path / "model"), camera("green").url
    command = [sys.executable, "-m", "reelkeep", "watch", model, url, "--no-reject"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert "start\tgreen" in watch.stdout.readline()
            with Learner.open(model) as learner:
                learner.rename("green", "calm")
            assert "end\tgreen" in watch.stdout.readline() and "calm" in watch.stdout.readline()
        finally:
            watch.kill()


@needs_broker
@pytest.mark.slow
def test_home_assistant_finds_the_cameras_and_their_events(
    site_file, camera, tmp_path, monkeypatch
):
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.05)
    port, topic = free_port(), "homeassistant/device/reelkeep_ward/config"

    def on(client, name):
        return [message for message in client.heard if message.topic == name]

    with broker(port, tmp_path), subscriber(port) as early:
        with running(site_file({"ward": camera("red").url}, mqtt=mqtt(port))):
            eventually(lambda: len(on(early, "reelkeep/ward/events")) >= 2)
            with subscriber(port) as late:
                config = json.loads(eventually(lambda: on(late, topic))[0].payload)
                assert eventually(lambda: on(late, "reelkeep/available"))[0].payload == b"online"
                assert not [each for each in on(late, "reelkeep/ward/events") if each.retain]
                late.publish("homeassistant/status", "online")
                eventually(lambda: len(on(late, topic)) == 2)
                with Learner.open(tmp_path / "model") as learner:
                    learner.rename("blue", "cold")
                eventually(lambda: b"cold" in on(late, topic)[-1].payload)
        eventually(lambda: on(early, "reelkeep/available")[-1].payload == b"offline")
    entity = config["components"]["events"]
    assert config["device"]["identifiers"] and config["origin"]["name"] and entity["unique_id"]
    fired = {json.loads(each.payload)["event_type"] for each in on(early, entity["state_topic"])}
    assert {"alert_fire", "ended"} <= fired <= set(entity["event_types"])


@needs_broker
@pytest.mark.slow
def test_no_stored_event_is_lost_to_an_outage_and_kills(
    site_file, tuned_model, camera, receiver, tmp_path
):
    port, ward = free_port(), camera("red")
    with receiver() as hook:
        path = site_file(
            {"ward": ward.url}, model=f"{tuned_model}.onnx", mqtt=mqtt(port), webhooks=[hook.url]
        )

        @contextmanager
        def killed():
            command = [sys.executable, "-m", "reelkeep", "run", path]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
                try:
                    assert any(b"start" in line for line in run.stdout)
                    yield
                finally:
                    run.kill()

        def missing(bodies):
            got = list(dict.fromkeys((each["id"], each["event"]) for each in bodies))
            return got[: len(wanted)] != wanted

        hook.status = 503
        for _ in range(2):
            with killed():
                pass
        wanted = [(each["id"], each["event"]) for each in map(json.loads, stored(tmp_path))]
        hook.status = 200
        with broker(port, tmp_path), subscriber(port) as client:

            def heard():
                return [json.loads(m.payload) for m in client.heard if m.topic.endswith("events")]

            with killed():
                eventually(lambda: not missing(hook.got) and not missing(heard()))
            eventually(lambda: client.heard[-1].payload == b"offline")  # This is the last will.
    assert len(wanted) >= 3 and (wanted[0][0], "end") in wanted


@needs_broker
@pytest.mark.slow
def test_the_check_tries_everything_and_sends_nothing(cli, site_file, camera, receiver, tmp_path):
    port, certificate = free_port(), self_signed(tmp_path, "broker", "127.0.0.1")
    with broker(port, tmp_path, certificate), receiver() as hook:
        good = {"mqtt": mqtt(port, ca_file="broker.pem"), "webhooks": [hook.url]}
        assert "is valid" in cli("run", site_file({"a": camera("red").url}, **good), "--check").out
        gone = f"http://me:{PASSWORD}@127.0.0.1:{free_port()}/"
        hook.status, wrong = 401, {"mqtt": mqtt(port, ca_file="broker.pem", password="other")}
        said = cli("run", site_file({"a": gone}, **good | wrong), "--check", code=2).err
        untrusted = site_file({"a": camera("red").url}, mqtt=mqtt(port, tls=True))
        assert "self-signed" in cli("run", untrusted, "--check", code=2).err.replace(" s", "-s")
    assert all(part in said for part in ("3 faults", "refused", "401", "Not authorized"))
    assert PASSWORD not in said and "wait" not in said
    assert not hook.got and not (tmp_path / "site-data").exists()


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        (
            "  a: {source: rtsp://h/a, regoin: [0, 0, 1, 1]}",
            3,
            "cameras.a.regoin: there is no such",
        ),
        ("  a:\n    source: rtsp://h/a\n    region: [0, 0, 1]", 5, "cameras.a.region"),
        ("  a: {source: rtsp://h/a}\n  a: {source: rtsp://h/b}", 4, "there twice"),
        ("  a/b: {source: rtsp://h/a}", 3, "none of +, # and /"),
        ("  a: {alerts: [fire]}", 3, "source: it is missing"),
        ("  a: {source: rtsp://h/a, alerts: [flood]}", 3, "no alert flood"),
        ('  a: {source: "${NOWHERE_SET}"}', 3, "NOWHERE_SET is not set"),
        ("  a: {source: rtsp://me:se,secret@h/a}", 3, "is not known"),
        ("  a: {source: ftp://me:secret@h/a}", 3, "only these can be watched"),
        ("  a: {source: rtsp://me:[secret@h/a\n", 3, "not valid YAML"),
        ("  a: {source: rtsp://h/a}\nclips: {days: secret}", 4, "clips.days: input should be"),
        ("  a: {source: rtsp://h/a}\nwebhooks:\n  - http://h/a\n  - secret", 6, "starts with http"),
        ("  a: {source: rtsp://h/a}\nmqtt: {host: h, ca_file: none.pem}", 4, "cannot be read"),
    ],
)
def test_a_fault_in_the_file_names_its_line_and_no_value(
    cli, site_file, tmp_path, lines, line, cause
):
    (path := tmp_path / "site.yaml").write_text(f"model: model\ncameras:\n{lines}\n")
    said = cli("run", path, code=2).err
    assert f"site.yaml, line {line}: " in said and cause in said and "secret" not in said


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_stay_as_they_were_written(tmp_path, monkeypatch, saved_as):
    monkeypatch.setenv("WARD", "rtsp://me:a #b: ${c}@h/")
    text = (
        'model: m\r\ncameras:\r\n  no: {source: "${WARD}"}\r\nmqtt: {host: h, password: 0123}\r\n'
    )
    (tmp_path / "site.yaml").write_bytes(text.encode(saved_as))
    settings = SiteFile(tmp_path / "site.yaml").settings
    assert settings.cameras["no"].source == os.environ["WARD"] and settings.mqtt.password == "0123"
    assert settings.data == tmp_path / "site-data"


def test_clips_keep_to_their_days_and_gigabytes(tmp_path):
    names = [f"{number:032x}.mp4" for number in range(4)]
    for name, days in zip([*names, "mine.mp4"], [0, 1, 2, 9, 99], strict=True):
        (tmp_path / name).write_bytes(bytes(1000))
        os.utime(tmp_path / name, (time.time() - 86400 * days,) * 2)
    for settings, left in (ClipSettings(days=5), 3), (ClipSettings(gigabytes=2.5e-6), 2):
        AlertClips(tmp_path, settings).prune()
        assert sorted(path.name for path in tmp_path.iterdir()) == [*names[:left], "mine.mp4"]


@pytest.mark.parametrize(
    ("head_start", "order"), [(60, ["moving", "quiet"]), (0, ["quiet", "moving"])]
)
def test_movement_comes_first_unless_another_has_waited_long(head_start, order, monkeypatch):
    monkeypatch.setattr("reelkeep.site.turns.HEAD_START_SECONDS", head_start)
    turns, served = Turns(), []

    def ask(name):
        with turns.take(name == "moving"):
            served.append(name)

    with turns.take(False):
        for count, name in enumerate(["quiet", "moving"], 1):
            threading.Thread(target=ask, args=[name]).start()
            eventually(lambda count=count: len(turns._waiting) == count)
    assert eventually(lambda: len(served) == 2 and served) == order
