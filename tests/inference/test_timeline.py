"""Long recordings."""

import csv
import io
import tracemalloc
from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reelkeep import Learner
from reelkeep.core.spec import FeatureShape
from reelkeep.data.feature_set import FeatureSet
from reelkeep.inference.windows import slide
from reelkeep.model.configure import new_record
from reelkeep.model.model import Model
from reelkeep.research.contract import Clips
from support.samples import write_classes, write_recording

STORY = {"red": 3, "blue": 2, "white": 2, "green": 3}


@pytest.fixture(scope="module")
def scene(tmp_path_factory, tiny):
    """A model of one-second clips, and a recording with a colour that it was never taught."""
    folder = tmp_path_factory.mktemp("timeline")
    learner = Learner(backbone=tiny, cache=False)
    learner.learn(write_classes(folder / "clips", ["red", "blue", "green"], range(8)))
    learner.rename("blue", "=<b> --> &")
    learner.save(folder / "model")
    return folder / "model", write_recording(folder / "story.mp4", STORY)


@given(st.integers(0, 30), st.integers(1, 8), st.integers(1, 8))
def test_windows_cover_every_item_and_end_with_the_last(count, length, stride):
    windows = list(slide(range(count), length, min(stride, length)))
    assert {item for _, items in windows for item in items} == set(range(count))
    assert all(len(items) == length and items[0] == start for start, items in windows)
    assert len({start for start, _ in windows}) == len(windows)


def test_segments_have_the_cuts_and_each_frame_is_encoded_once(cli, scene, encoded):
    timeline = cli("predict", *scene, "--timeline", "--reject-rate", 0, "--json").json
    assert (timeline["duration"], timeline["window"], timeline["stride"]) == (10, 1, 0.125)
    assert len(encoded) == 10
    labels = [part["label"] for part in timeline["segments"]]
    assert labels == ["red", "=<b> --> &", "unknown", "green"]
    segments = cli("predict", *scene, "--timeline", "--no-reject", "--json").json["segments"]
    assert not any(part["unknown"] for part in segments)
    assert (segments[0]["start"], segments[0]["end"], segments[-1]["end"]) == (0, 3, 10)


def test_window_and_stride_are_options(cli, scene):
    timeline = Learner.load(scene[0]).timeline(scene[1], window=2, stride=1.1)
    assert (timeline.window, timeline.stride) == (2, 1)
    whole = Learner.load(scene[0]).timeline(scene[1], window=99, reject=False)
    (prediction,) = Learner.load(scene[0]).predict(scene[1])
    assert [(s.label, s.score) for s in whole.segments] == [
        (prediction.label, pytest.approx(prediction.score))
    ]


def test_every_format_keeps_a_name_as_text(cli, scene, tmp_path):
    command = ["predict", *scene, "--timeline", "--no-reject"]
    rows = list(csv.DictReader(io.StringIO(cli(*command, "--format", "csv").out)))
    assert (rows[1]["start"], rows[1]["label"]) == ("3.0", "'=<b> --> &")
    cues = cli(*command, "--format", "vtt").out.split("\n\n")
    assert cues[0] == "WEBVTT" and cues[1].startswith("00:00:00.000 --> 00:00:03.000\nred (")
    assert "=&lt;b&gt; --&gt; &amp;" in cues[2]
    table = cli(*command, "--picture", tmp_path / "t.png").out
    assert table.splitlines()[2].split()[:3] == ["red", "00:00:00.000", "00:00:03.000"]
    assert Image.open(tmp_path / "t.png").width == 1200


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--window 2", "goes with --timeline"),
        ("--timeline --window 0", "at least 0.05"),
        ("--timeline --window nan", "at least 0.05"),
        ("--timeline --stride 5", "at most the window"),
        ("--timeline --picture t.doc", "must end in"),
        ("--timeline --format vtt second.mp4", "Give one input"),
        ("--timeline missing.mp4", "missing.mp4: no such file"),
    ],
)
def test_bad_options_are_named(flags, cause, cli, scene):
    assert cause in cli("predict", *scene, *flags.split(), code=2).err


def test_the_window_comes_through_a_feature_file_but_not_from_frame_folders(
    cli, scene, tiny, tmp_path
):
    cli("extract", scene[0].parent / "clips/red", "--out", tmp_path / "f.npz", "--backbone", tiny)
    assert np.load(tmp_path / "f.npz")["seconds"].tolist() == pytest.approx([1] * 8)
    cli("learn", tmp_path / "m", Clips(tmp_path, tiny).write({"a": 1}, 0), "--backbone", tiny)
    assert "Give --window" in cli("predict", tmp_path / "m", scene[1], "--timeline", code=2).err
    said = cli("predict", tmp_path / "m", scene[1], "--timeline", "--window", 5).err
    assert "Nothing is marked unknown" in said


@pytest.mark.parametrize(
    ("method", "settings"),
    [("gist", {"adapter": True, "adapter_epochs": 1}), ("l2p", {"epochs": 1})],
)
def test_adapters_and_prompts_encode_each_window(method, settings, scene, tiny):
    learner = Learner(method, tiny, settings=settings | {"frames": 2})
    learner.learn({name: scene[0].parent / "clips" / name / "0.mp4" for name in ("red", "green")})
    timeline = learner.timeline(scene[1])
    assert timeline.stride == 0.5
    assert (timeline.segments[0].label, timeline.segments[-1].label) == ("red", "green")


@pytest.mark.slow
def test_a_longer_recording_needs_no_more_memory(scene, tmp_path):
    learner = Learner.load(scene[0])
    learner.timeline(scene[1])

    def peak(seconds):
        path = write_recording(tmp_path / "long.mp4", {"red": seconds})
        tracemalloc.start()
        learner.timeline(path, reject=False)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    frames_of_a_minute = 60 * 8 * 32 * 32 * 3
    assert peak(75) - peak(15) < frames_of_a_minute / 3


@pytest.mark.parametrize(
    ("name", "said", "last_start"),
    [
        ("a.mp4", "cannot be decoded and get no label, from 10.", 20),
        ("a.mkv", "paused or damaged in 1 place", 20),
        ("a.ts", "paused or damaged in 1 place", 20),
        ("a.avi", "of its 30.0 s can be read", 10),
    ],
)
@pytest.mark.slow
def test_a_hole_in_a_recording_is_reported_and_the_rest_is_read(
    name, said, last_start, cli, scene, tmp_path
):
    story = {"red": 10, "blue": 10, "green": 10}
    path = write_recording(tmp_path / name, story, g="10", bf="0", crf="10", sc_threshold="0")
    with av.open(str(path)) as video:
        start, end = [packet.pos for packet in video.demux() if packet.size][100:201:100]
    content = bytearray(path.read_bytes())
    content[start : end - 16] = bytes(end - 16 - start)
    path.write_bytes(content)
    result = cli("predict", scene[0], path, "--timeline", "--no-reject", "--json")
    first, *_, last = result.json["segments"]
    assert said in result.err and (first["label"], last["label"]) == ("red", "green")
    assert last["start"] == pytest.approx(last_start, abs=1.1)
    assert name != "a.mp4" or first["end"] == pytest.approx(10, abs=0.3)


def test_an_undecodable_start_gets_no_label(cli, scene, tmp_path):
    story, options = {"blue": 4, "red": 2}, {"g": "10", "bf": "0", "sc_threshold": "0"}
    content = bytearray(
        (path := write_recording(tmp_path / "a.mp4", story, **options)).read_bytes()
    )
    with av.open(str(path)) as video:
        start, end = [packet.pos for packet in video.demux() if packet.size][:41:40]
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    result = cli("predict", scene[0], path, "--timeline", "--no-reject", "--json")
    (only,) = result.json["segments"]
    assert "get no label" in result.err and only["start"] == pytest.approx(4, abs=0.3)


def test_a_time_lapse_is_not_taken_for_damage(cli, scene, tmp_path):
    path = write_recording(tmp_path / "a.mkv", {"red": 1}, ticks=range(0, 500, 50))
    assert "Warning" not in cli("predict", scene[0], path, "--timeline", "--window", 9).err


@pytest.mark.parametrize(
    ("seconds", "course", "window"),
    [
        ((9, 9, 9), True, 9),
        ((9, 9, 4), True, 6),
        ((9, 9, 1), True, 3),
        ((9, 9, 9), False, 4),
        ((30, 30, 30), False, 10),
        ((2, 2, 2), False, 2),
    ],
)
def test_the_window_is_shorter_for_a_short_class_or_for_actions_that_repeat(
    seconds, course, window
):
    random, labels = np.random.default_rng(0), np.arange(60) % 3
    centres = random.normal(size=(3, 8 if course else 1, 64))
    features = (centres[labels] + random.normal(size=(60, 8, 64))).astype("f")
    names, empty = list(map(str, range(60))), np.empty((60, 0, 8, 64), "f")
    data = FeatureSet("clips", features, empty, names, list(map(str, labels)), [""] * 60, names, ())
    record = new_record("gist", "default", {}, 0)
    source = record.source.changed(streams=(FeatureShape(8, 32),) * 2)
    model = Model.of(record.changed(source=source)).with_task(replace(data, seconds=seconds * 20))
    assert model.window_seconds == pytest.approx(window)
