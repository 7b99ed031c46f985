"""One feature source, with one encoder or several."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import BackboneError, DataError, Learner, SettingsError
from reelkeep.core.spec import FeatureShape, join_streams, joined_shape, split_streams
from reelkeep.encoders import resolve
from reelkeep.encoders.registry import FAMILIES
from reelkeep.model.rejection import unit
from reelkeep.testing.tiny import WIDTH
from reelkeep.testing.toy import write_features
from support.samples import write_classes, write_recording
from support.toy_family import save_toy_backbone


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "toy", "support.toy_family:ToyFamily")
    return save_toy_backbone(tmp_path / "toy")


@pytest.fixture
def clips(tmp_path):
    return write_classes(tmp_path / "clips", ["red", "blue"])


@given(st.lists(st.tuples(st.integers(1, 16), st.integers(1, 5)), min_size=2, max_size=4))
def test_joined_streams_come_apart_again_with_length_1(shapes):
    streams = [np.random.default_rng(0).normal(size=(2, *shape)) for shape in shapes]
    shape = joined_shape([FeatureShape(*each) for each in shapes])
    features = join_streams(streams, shape)
    assert features.shape == (2, *shape)
    for ours, given_stream in zip(split_streams(features, shape), streams, strict=True):
        np.testing.assert_allclose(ours, unit(given_stream))


def test_steps_are_not_taken_for_frames(toy, clips, cli, tmp_path):
    cli("extract", clips, "--backbone", toy, "--out", tmp_path / "f.npz")
    with np.load(tmp_path / "f.npz") as arrays:
        assert arrays["features"].shape == (6, 4, WIDTH) and arrays["format_version"] == 2
        np.savez(tmp_path / "bare.npz", features=arrays["features"], labels=arrays["labels"])
    for name, backbone in ("f.npz", None), ("bare.npz", toy):
        learner = Learner(backbone=backbone)
        learner.learn(tmp_path / name)
        assert learner.evaluate(clips).accuracy == 100
        learner.learn({"red": clips / "blue/0.mp4"})
        assert learner.info().settings["frames"] == 8


def test_unknown_features_are_matched_with_one_frame_per_step(tiny, clips, tmp_path):
    with Learner.open(tmp_path / "m") as learner:
        learner.learn(write_features(tmp_path / "f.npz", {"a": 2}, frames=3))
    learner = Learner.load(tmp_path / "m", backbone=tiny, settings={"frames": 3})
    learner.learn(clips)
    assert learner.info().spec["frames"] == 3


def test_several_encoders_are_cached_apart_and_joined(toy, tiny, clips, cli, encoded, tmp_path):
    def extract(backbone):
        cli("extract", clips, "--backbone", backbone, "--out", tmp_path / "f.npz")
        return np.load(tmp_path / "f.npz")["features"]

    first, both, second = extract(tiny), extract(f"{tiny}+{toy}"), extract(toy)
    assert len(encoded) == 2 * 6
    np.testing.assert_allclose(both, np.dstack([unit(first), unit(second).repeat(2, 1)]), atol=1e-6)


@pytest.mark.slow
def test_a_model_of_several_encoders_does_the_daily_jobs(toy, tiny, clips, cli, tmp_path):
    model, file = tmp_path / "model", tmp_path / "f.npz"
    cli("learn", model, clips, "--backbone", f"{tiny}+{toy}", "--set", "frames=4")
    cli("extract", clips, "--model", model, "--out", file)
    learner = Learner.load(model)
    assert [spec["frames"] for spec in learner.info().spec["encoders"]] == [4, 8]
    assert learner.predict(clips) == learner.predict(file)
    timeline = learner.timeline(write_recording(tmp_path / "r.mp4", {"red": 2, "blue": 2}))
    assert (timeline.segments[0].label, timeline.segments[-1].label) == ("red", "blue")
    *_, about, example = learner.export(tmp_path / "m.onnx")
    assert list(json.loads(about.read_text())["inputs"]) == ["frames_0", "frames_1"]
    printed = subprocess.check_output([sys.executable, example, clips / "red/0.mp4"], text=True)
    (ours,) = learner.predict(clips / "red/0.mp4")
    assert printed.split()[1] == "red" and float(printed.split()[2]) == pytest.approx(
        ours.score, abs=0.005
    )
    cli("extract", clips, "--backbone", tiny, "--set", "frames=4", "--out", file)
    with pytest.raises(DataError, match="not the features that the model uses"):
        learner.predict(file)


def test_what_needs_one_image_encoder_says_so(toy, tiny, clips):
    for backbone in toy, f"{tiny}+{toy}":
        for method, settings in ("l2p", {}), ("gist", {"adapter": True}):
            with pytest.raises(SettingsError, match="needs one image backbone"):
                Learner(method, backbone, settings=settings).learn(clips)
    with pytest.raises(SettingsError, match="needs a single backbone"):
        Learner("pivot-no-prompts", f"{tiny}+{toy}").learn(clips)
    for backbone in "siglip+", "siglip+siglip":
        with pytest.raises(BackboneError, match="join different backbones"):
            Learner(backbone=backbone).learn(clips)


def test_a_learner_resolves_its_source_once(tiny, clips, tmp_path, monkeypatch):
    calls, real = [], resolve.describe
    monkeypatch.setattr(resolve, "describe", lambda *given: calls.append(1) or real(*given))
    with Learner.open(tmp_path / "m", backbone=tiny) as learner:
        learner.learn(clips)
        learner.predict(clips)
    (tmp_path / "link").symlink_to(tiny)
    moved = Learner.load(tmp_path / "m", backbone=tmp_path / "link")
    moved.predict(clips), moved.evaluate(clips), moved.timeline(clips / "red/0.mp4")
    assert len(calls) == 2
