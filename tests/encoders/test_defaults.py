"""The backbone and the speed that a new model gets without flags."""

import json
import subprocess
import sys

import pytest
import torch

from reelkeep import Learner
from reelkeep.core.settings import FeatureSettings, SourceSpec
from reelkeep.encoders.resolve import Asked, _has_gpu_driver, with_video_defaults
from support.samples import STORED, write_classes

PAIR = "xclip+vjepa2"


@pytest.mark.parametrize(
    ("backbone", "settings", "device", "expected"),
    [
        (None, {}, "cpu", (PAIR, "int8")),
        (None, {}, "cuda:1", (PAIR, "exact")),
        (None, {"speed": "exact"}, "cpu", (PAIR, "exact")),
        (None, {"speed": "int8"}, "cuda", (PAIR, "int8")),
        ("vjepa2+xclip", {}, "cpu", ("vjepa2+xclip", "int8")),
        ("siglip", {}, "cpu", ("siglip", "exact")),
        (None, {"speed": "fast"}, "cpu", (None, "fast")),
        (None, {"adapter": True}, "cpu", (None, "exact")),
    ],
)
def test_the_defaults_fill_in_only_what_was_left_out(backbone, settings, device, expected):
    source = SourceSpec(settings=FeatureSettings(**settings), backbone=backbone)
    source = with_video_defaults(source, Asked(backbone, set(settings)), device)
    assert (source.backbone, source.settings.speed) == expected


@pytest.fixture
def defaults(monkeypatch, tiny):
    """Tiny stand-ins for the default backbones, as (video, image)."""
    video = str(STORED / "v2/xclip")
    monkeypatch.setattr("reelkeep.encoders.resolve.DEFAULT_BACKBONE", video)
    monkeypatch.setattr("reelkeep.encoders.resolve.IMAGE_BACKBONE", str(tiny))
    return video, str(tiny)


def made_by(model):
    info = Learner.load(model).info()
    return info.backbone, info.settings["speed"], info.kept_features


@pytest.mark.slow
def test_gist_and_extract_get_the_video_encoders_and_other_methods_do_not(cli, defaults, tmp_path):
    (video, image), clips = defaults, write_classes(tmp_path / "clips", ["red", "blue"], [0])
    cli("learn", tmp_path / "gist", clips, "--device", "cpu")
    assert made_by(tmp_path / "gist") == (video, "int8", 2)
    cli("extract", clips, "--device", "cpu", "--out", tmp_path / "default.npz")
    assert cli("evaluate", tmp_path / "gist", tmp_path / "default.npz", "--json").json["clips"] == 2
    cli("learn", tmp_path / "replay", clips, "--method", "replay", "--set", "epochs=1")
    assert made_by(tmp_path / "replay") == (image, "exact", 0)


def test_a_model_started_from_a_feature_file_keeps_its_spec(cli, defaults, tmp_path):
    clips, (_, image) = write_classes(tmp_path / "clips", ["red", "blue"], [0]), defaults
    cli("extract", clips, "--backbone", image, "--out", tmp_path / "image.npz")
    cli("learn", model := tmp_path / "model", tmp_path / "image.npz")
    cli("learn", model, write_classes(tmp_path / "more", ["green"], [0]))
    assert made_by(model) == (image, "exact", 1)


LEARN_AND_PREDICT = """
import json, sys
from reelkeep import Learner
from reelkeep.encoders import resolve
resolve.DEFAULT_BACKBONE, clips = sys.argv[1:]
(learner := Learner()).learn(clips)
learner.predict(clips)
print(json.dumps(list(sys.modules)))
"""


@pytest.mark.skipif(_has_gpu_driver(), reason="torch is asked whether the GPU works")
@pytest.mark.slow
def test_the_default_needs_no_torch_and_no_other_family_once_converted(defaults, tmp_path):
    Learner().learn(write_classes(tmp_path / "first", ["red", "blue"], [0]))
    clips = write_classes(tmp_path / "clips", ["red", "green"], [1])
    command = [sys.executable, "-c", LEARN_AND_PREDICT, defaults[0], clips]
    loaded = set(json.loads(subprocess.check_output(command)))
    spared = "data.lists", "data.labelling", "encoders.families.siglip"
    assert not loaded & {"torch", *(f"reelkeep.{name}" for name in spared)}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize(
    ("first", "then", "speed"), [("auto", "cpu", "exact"), ("cpu", "cuda", "int8")]
)
def test_a_model_made_on_one_kind_of_device_works_on_the_other(
    first, then, speed, cli, defaults, tmp_path
):
    clips, model = write_classes(tmp_path / "clips", ["red", "blue"]), tmp_path / "model"
    cli("learn", model, clips, "--device", first, "--no-cache")
    cli("learn", model, write_classes(tmp_path / "more", ["green"]), "--device", then, "--no-cache")
    assert made_by(model)[1:] == (speed, 9)
    for device in first, then:
        assert Learner.load(model, device=device, cache=False).evaluate(clips).accuracy == 100
