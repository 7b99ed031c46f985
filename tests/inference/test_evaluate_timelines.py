import subprocess
import sys
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reelkeep import Event, Learner, Segment, Timeline
from reelkeep.inference.evaluate_timelines import Labelled, score_timelines
from support.samples import write_video


def runs(text):
    """Each letter is a second."""
    start = 0
    for letter, run in groupby(text):
        yield start, (start := start + len(list(run))), letter


def scored(truth, said, **options):
    """A dot has no label, `?` is unknown, and a capital letter is left out."""
    segments = tuple(Segment(*run, 1.0, run[2] == "?") for run in runs(said))
    events = [Event(*run) for run in runs(truth) if run[2] != "."]
    recording = Labelled(
        Timeline("a.mp4", len(said), 1, 1, segments),
        [event for event in events if event.label.islower()],
        [event for event in events if event.label.isupper()],
    )
    return score_timelines([recording], "abc", **options)


def test_a_worked_example():
    result = scored("aaaaaaaaaa..bbbb....", "aabaaaa???aaaaabcbcc")
    assert result.time_accuracy == pytest.approx(100 * 7 / 14)
    assert result.unknown == pytest.approx(100 * 3 / 14)
    # Two events, and five segments in labelled time. The best overlaps are 4 / 10 and 1 / 4.
    assert result.segment_f1 == pytest.approx({"10": 400 / 7, "25": 400 / 7, "50": 0})
    own = result.classes["b"]
    assert (own.events, own.found, own.false_events, own.false_per_hour) == (1, 1, 2, 360)
    assert result.classes["c"].time_accuracy is None


def test_what_is_left_out_counts_neither_way():
    result = scored("aaaBBB", "aaaccc")
    assert (result.time_accuracy, result.segment_f1["50"], result.seconds) == (100, 100, 3)
    assert result.classes["c"].false_events == 0


def test_unknown_is_right_for_an_untaught_class_and_the_background_has_no_f1():
    assert scored("aazz", "aa??").time_accuracy == 100
    assert scored("aazz", "aaaa").classes["z"].found == 0
    assert scored("ccaacc", "c?aa?c", background="c").segment_f1["50"] == 100


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), min_size=1))
def test_scores_agree_with_counting_second_by_second(pairs):
    truth, said = map("".join, zip(*pairs, strict=True))
    result = scored(truth, said)
    assert result.time_accuracy == pytest.approx(100 * np.mean([a == b for a, b in pairs]))
    events, segments = ([(set(range(a, b)), c) for a, b, c in runs(x)] for x in (truth, said))
    for least, f1 in result.segment_f1.items():
        matched = set()
        for own, name in segments:
            overlaps = [len(own & s) / len(own | s) * (name == label) for s, label in events]
            if max(overlaps) >= int(least) / 100:
                matched.add(np.argmax(overlaps))
        assert f1 == pytest.approx(200 * len(matched) / (len(events) + len(segments)))


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """Two recordings whose left half shows the action, and whose right half misleads."""
    folder, noise = tmp_path_factory.mktemp("room"), np.random.default_rng(0)
    colours = {"r": (200, 30, 30), "g": (30, 200, 30), ".": (90, 90, 90)}
    rows = ["path,label,split,start,end"]
    for split, left, right in (
        ("train", "..rrgg..ggrr", "..rrgg..ggrr"),
        ("test", "gg..rrrr", "rrgg...."),
    ):
        pairs = [pair for pair in zip(left, right, strict=True) for _ in range(10)]
        frames = np.array([[[colours[a]] * 32 + [colours[b]] * 32] * 32 for a, b in pairs])
        frames = (frames + noise.integers(-9, 9, frames.shape)).astype(np.uint8)
        write_video(folder / f"{split}.mp4", frames)
        rows += (f"{split}.mp4,<{c}>,{split},{a},{b}" for a, b, c in runs(left) if c != ".")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def test_from_labelled_recordings_to_a_scored_timeline(room, tiny, cli, tmp_path):
    model, data, page = tmp_path / "model", room / "labels.csv", tmp_path / "page.html"
    cli("learn", model, data, "--backbone", tiny, "--gaps", "idle", "--region", "0,0,32,32")
    assert cli("learn", model, data, "--gaps", "idle", "--json").json["learned"] == 0
    flags = "--timeline", "--no-reject", "--window", 0.5, "--gaps", "idle"
    result = cli("evaluate", model, data, *flags, "--report", page, "--json").json
    assert result["time_accuracy"] > 90 and result["labelled_seconds"] == 8
    assert result["segment_f1"] == {"10": 100, "25": 100, "50": 100}
    assert result["classes"]["<r>"]["found"] == 1 and result["learned_from"] == 0
    assert "&lt;r&gt;" in page.read_text() and "Truth above prediction" in page.read_text()
    assert "Segmental F1 is 100.0" in cli("evaluate", model, data, *flags).out

    learner = Learner.load(model)
    assert learner.evaluate(data, gaps="idle").accuracy == 100
    assert learner.evaluate_timeline(data, reject=False).labelled_seconds == 6
    assert learner.evaluate_timeline(data, split="train", reject=False).learned_from == 4
    learner.rename("idle", "empty")
    renamed = learner.evaluate_timeline(data, reject=False, window=0.5, gaps="idle")
    assert renamed.time_accuracy == result["time_accuracy"]
    assert learner.evaluate_timeline(data, reject=False, gaps="never taught").seconds == 8
    assert "region" in cli("learn", model, data, "--region", "0,0,16,16", code=2).err
    (tmp_path / "first.csv").write_text("train.mp4,<r>,train,2,4")
    assert learner.forget_clips(tmp_path / "first.csv", videos=room).removed == 1


def test_a_region_that_does_not_fit_is_refused(room, tiny, cli, tmp_path):
    flags = room / "labels.csv", "--backbone", tiny, "--region"
    assert "does not fit" in cli("learn", tmp_path / "m", *flags, "40,0,32,32", code=2).err
    assert "X,Y,W,H" in cli("learn", tmp_path / "m", *flags, "1,2,3", code=2).err


def test_the_picture_of_a_check_shows_only_the_region(room, tiny, cli, tmp_path):
    def green(*flags):
        (tmp_path / "a.csv").write_text(f"{room / 'test.mp4'},x,test,0,2")
        cli("check", tmp_path / "a.csv", "--picture", tmp_path / "a.png", *flags)
        pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB")).astype(int)
        return np.sum(pixels[..., 1] - pixels[..., 0] > 100) / (4 * 128**2)

    assert green() == pytest.approx(0.5, abs=0.05)
    assert green("--region", "0,0,0.4,1", "--backbone", tiny) == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_an_export_applies_the_region_and_levels(room, tiny, tmp_path):
    pytest.importorskip("onnxscript")
    learner = Learner(backbone=tiny, settings={"region": (0, 0, 0.5, 1), "levels": "10,220"})
    learner.learn(room / "labels.csv")
    *_, example = learner.export(tmp_path / "m.onnx")
    command = [sys.executable, example, "--no-reject", room / "test.mp4"]
    _, label, score = subprocess.check_output(command, text=True).split("\t")
    (ours,) = learner.predict(room / "test.mp4")
    assert (label, float(score)) == (ours.label, pytest.approx(ours.score, abs=0.005))
