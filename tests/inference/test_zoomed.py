"""A model that has chosen a zoom sees the same in clips, timelines, streams and exports."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from reelkeep import Export, Learner, read_frames
from reelkeep.data.sources import open_data
from support.samples import STORED, write_video
from support.scenes import redness, write_waves

PAIR = f"{STORED / 'v2/xclip'}+{STORED / 'v2/vjepa2'}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoomed")
    with Learner.open(folder / "model", backbone=PAIR, cache=False) as learner:
        learner.learn(write_waves(folder / "clips", 10))
    write_waves(folder / "test", 1, seed=1)
    return folder


def scores(predictions):
    return [own.score for each in predictions for own in sorted(each.top, key=lambda c: c.label)]


def test_the_choice_is_stored_and_holds_for_later_tasks(cli, site, tmp_path):
    assert cli("info", site / "model", "--json").json["settings"]["zoom"] == "still+paced"
    Learner.load(site / "model").save(model := tmp_path / "model")
    cli("learn", model, site / "test", "--set", "zoom=auto")
    assert Learner.load(model).info().spec["encoders"][1]["zoom"] == "still+paced"
    refusal = cli("learn", model, site / "test", "--set", "zoom=off", code=2).err
    assert "started with zoom=still+paced" in refusal


def test_extract_chooses_too_and_another_choice_is_refused_with_its_remedy(cli, site, tmp_path):
    options = "--backbone", PAIR, "--out", (out := tmp_path / "f.npz")
    assert "zoom=still+paced" in cli("extract", site / "clips", *options).err
    cli("learn", tmp_path / "model", out)
    ours, theirs = (
        Learner.load(each / "model").predict(site / "test") for each in (site, tmp_path)
    )
    assert scores(ours) == pytest.approx(scores(theirs), abs=1e-4)
    cli("extract", site / "clips", *options, "--set", "zoom=off")
    assert "zoom" not in open_data(out).encoders[0].identity()
    assert "--set zoom=still+paced" in cli("predict", site / "model", out, code=2).err
    assert "its zoom is off" in cli("learn", tmp_path / "m", out, "--set", "zoom=still", code=2).err


def test_each_encoder_of_a_pair_gets_the_frames_that_it_gets_alone(cli, site, tmp_path):
    def features(backbone):
        options = "--set", "zoom=follow+paced", "--set", "views=1", "--no-cache"
        cli("extract", site / "test", "--backbone", backbone, *options, "--out", tmp_path / "f.npz")
        return open_data(tmp_path / "f.npz").all_views(0)

    alone, joined = features(STORED / "v2/xclip"), features(PAIR)
    alone /= np.linalg.norm(alone, axis=-1, keepdims=True)
    repeated = alone.repeat(joined.shape[1] // alone.shape[1], 1)
    np.testing.assert_allclose(joined[..., : alone.shape[-1]], repeated, atol=1e-3)


def test_a_window_gets_the_answer_of_the_same_stretch_as_a_clip(site, tiny):
    of_images = Learner(backbone=tiny, settings={"zoom": "follow+paced"})
    of_images.learn(site / "test")
    for learner in Learner.load(site / "model"), of_images:
        (clip,) = learner.predict(path := site / "test/down/0.mp4")
        (segment,) = learner.timeline(path, window=2, reject=False).segments
        assert (segment.label, segment.score) == (clip.label, pytest.approx(clip.score, abs=1e-5))
    start, _ = Learner.load(site / "model").watch(path, window=2, reject=False)
    (clip,) = Learner.load(site / "model").predict(path)
    assert (start.label, start.score) == (clip.label, pytest.approx(clip.score, abs=1e-5))


@pytest.mark.slow
def test_an_export_and_its_example_zoom_and_reject_as_the_model_does(site, tmp_path):
    learner = Learner.load(site / "model")
    learner.calibrate(write_waves(tmp_path / "other", 5, seed=2, scene=1), "other")
    clips = sorted(site.glob("test/*/*")) + sorted(tmp_path.glob("other/*/0.mp4"))
    for camera in "other", None:
        *_, example = learner.export(tmp_path / "model.onnx", camera=camera)
        ours = learner.predict(clips, reject=True, camera=camera)
        theirs = (export := Export(tmp_path / "model.onnx")).predict(clips, reject=True)
        assert scores(theirs) == pytest.approx(scores(ours), abs=1e-3)
        assert [(p.label, p.familiarity) for p in theirs] == [
            (p.label, pytest.approx(p.familiarity, abs=1e-3)) for p in ours
        ]
    frames = np.concatenate([read_frames(path, 48) for path in clips])
    day = write_video(tmp_path / "day.mp4", frames, 24)
    ours, theirs = (each.timeline(day).segments for each in (learner, export))
    assert [(s.label, s.start) for s in theirs] == [(s.label, s.start) for s in ours]

    assert "from reelkeep" not in example.read_text()
    lines = subprocess.check_output([sys.executable, example, "--no-reject", *clips], text=True)
    assert [(line.split("\t")[1], float(line.split("\t")[2])) for line in lines.splitlines()] == [
        (p.label, pytest.approx(p.score, abs=2e-3)) for p in learner.predict(clips)
    ]


def test_the_picture_of_check_shows_the_zoom(cli, site, tmp_path):
    def red_pixels(*flags):
        cli("check", site / "clips", "--picture", tmp_path / "seen.png", *flags)
        return redness(np.asarray(Image.open(tmp_path / "seen.png"))).sum()

    whole = red_pixels("--set", "zoom=off")
    assert red_pixels() > 8 * whole and red_pixels("--backbone", PAIR) > 8 * whole > 0


def test_more_frames_than_a_zoom_surveys_are_refused_or_not_zoomed(cli, site, tiny, tmp_path):
    options = "--backbone", tiny, "--set", "frames=64", "--out", tmp_path / "f.npz"
    assert "48 frames" in cli("extract", site / "test", *options, "--set", "zoom=paced", code=2).err
    cli("extract", site / "clips", *options)
    assert open_data(tmp_path / "f.npz").encoders[0].zoom is None
