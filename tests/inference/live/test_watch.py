"""Watching files and pipes."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from reelkeep import Export, Learner, VideoError
from reelkeep.inference.live_windows import MotionDetector, WindowBuffer
from reelkeep.inference.predictor import ModelBackend
from reelkeep.video.reader import TimedFrame
from support.samples import spec_of, write_classes, write_recording, write_video
from support.streaming import free_port


def starts(events):
    return [(event.label, event.time) for event in events if event.event == "start"]


def metrics_at(port):
    text = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def piped(folder, content):
    os.mkfifo(fifo := folder / "pipe")
    threading.Thread(target=fifo.write_bytes, args=[content], daemon=True).start()
    return fifo


@pytest.mark.slow
def test_a_file_gives_the_events_of_its_timeline_on_every_output(cli, model, tmp_path):
    video, log = write_recording(tmp_path / "a.mp4", {"red": 2, "white": 2}), tmp_path / "e.jsonl"
    log.write_text('"earlier"\n')
    out = cli("watch", model, video, "--json", "--events", log, "--reject-rate", 0).out
    assert log.read_text() == '"earlier"\n' + out
    events = list(map(json.loads, out.splitlines()))
    segments = Learner.load(model).timeline(video, reject_rate=0).segments
    assert [part.label for part in segments] == ["red", "unknown"]
    for part, start, end in zip(segments, events[::2], events[1::2], strict=True):
        assert (start["event"], start["label"], end["event"]) == ("start", part.label, "end")
        assert (start["time"], end["time"]) == pytest.approx((part.start, part.end), abs=1)
        assert start["unknown"] == part.unknown
    assert datetime.fromisoformat(events[0]["at"]) < datetime.now(UTC)


def test_a_pipe_survives_clock_jumps_and_size_changes(model, tmp_path):
    red = write_recording(tmp_path / "a.ts", {"red": 2}, ticks=range(50_000, 50_020))
    blue = write_video(tmp_path / "b.ts", np.full((20, 120, 96, 3), (0, 0, 255), np.uint8))
    source = piped(tmp_path, red.read_bytes() + blue.read_bytes())
    events = list(Export(f"{model}.onnx").watch(source, reject=False))
    assert starts(events) == [("red", 0), ("blue", pytest.approx(2, abs=1))]
    assert events[-1].time == pytest.approx(4, abs=0.5)


@pytest.mark.slow
def test_a_slow_encoder_skips_windows_and_keeps_the_times(model, tmp_path, monkeypatch):
    seen, real = [], ModelBackend.score_window

    def slow(self, start, frames):
        seen.append(start)
        time.sleep(1.3)
        return real(self, start, frames)

    monkeypatch.setattr(ModelBackend, "score_window", slow)
    video, port = write_recording(tmp_path / "a.mp4", {"red": 2, "blue": 2}), free_port()
    for event in Learner.load(model).watch(video, reject=False, metrics=port):
        last, counted = event, metrics_at(port)
    assert (last.label, last.time) == ("blue", 4) and len(seen) <= 4
    assert counted["reelkeep_dropped_frames_total", "encoding"] == 25 - len(seen)
    assert counted["reelkeep_prediction_seconds_count",] == len(seen)


def test_frames_that_were_held_back_do_not_make_the_times_late(tiny):
    picture, opened = np.zeros((56, 56, 3), np.uint8), time.time()
    frames = [TimedFrame(seconds, picture) for seconds in (50, 150, 250, 350)]
    buffer = WindowBuffer([frames], [spec_of(tiny, frames=4)], step=100)
    (connection,) = buffer.connections(threading.Event())
    assert connection.began == 0 and connection.time_of_day == pytest.approx(opened - 350, abs=20)


def test_a_still_scene_is_encoded_once(model, tmp_path, encoded):
    frames = np.full((20, 48, 64, 3), (255, 0, 0), np.uint8)
    video, learner = write_video(tmp_path / "a.mp4", frames), Learner.load(model)
    events = list(learner.watch(video, reject=False, window=0.5))
    assert [(event.label, event.time) for event in events] == [("red", 0), ("red", 2)]
    assert len(encoded) == 1


def test_noise_is_no_movement_but_a_small_or_slow_change_is():
    random, detector = np.random.default_rng(0), MotionDetector()

    def look(number, level, spot=0):
        frame = level + random.normal(0, 4, (224, 224, 3))
        frame[100:106, 100:106] += spot
        return detector.last_movement(number, frame.astype(np.uint8))

    assert [look(number, 100) for number in range(5)] == [0] * 5
    assert [look(5, 100, spot=40), look(6, 100)] == [5, 6]
    assert [look(7 + step, 100 + step) for step in range(10)][-1] > 7


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.slow
def test_a_signal_ends_the_open_event_while_the_pipe_is_silent(model, tmp_path, number):
    command = [sys.executable, "-m", "reelkeep", "watch", f"{model}.onnx", "-", "--no-reject"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as watch:
        watch.stdin.write(write_recording(tmp_path / "a.ts", {"red": 4}).read_bytes())
        watch.stdin.flush()
        assert watch.stdout.readline().split(b"\t")[1:3] == [b"start", b"red"]
        watch.send_signal(number)
        assert watch.wait(30) == 0
        assert watch.stdout.read().split(b"\t")[1:3] == [b"end", b"red"]
        assert watch.stderr.read() == b"Watching standard input.\n"


def test_a_pipe_that_holds_no_video_opens_nothing_else(model, tmp_path):
    write_recording(tmp_path / "a.mp4", {"red": 2})
    with pytest.raises(VideoError, match="Send a format that can be streamed"):
        list(Learner.load(model).watch(piped(tmp_path, b"ffconcat version 1.0\nfile a.mp4\n")))


def test_what_cannot_be_watched_says_why(cli, model, tmp_path):
    (video,) = write_classes(tmp_path, ["red"], [0]).glob("red/*")
    for arguments, cause in [
        ([tmp_path / "gone.mp4"], "no such file"),
        ([tmp_path], "has no clock"),
        (["987"], "camera 987"),
        (["ftp://127.0.0.1/a"], "only these can be watched"),
        ([video, "--hold", -1], "hold is a number"),
        ([video, "--metrics", "http"], "PORT or HOST:PORT"),
        ([video, "--webhook", "localhost/a"], "starts with http"),
        ([video, "--events", video], "ends in .jsonl"),
    ]:
        assert cause in cli("watch", model, *arguments, code=2).err
