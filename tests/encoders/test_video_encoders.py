"""X-CLIP and V-JEPA 2: their settings, their int8 form, and the two together."""

import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest
import torch

from reelkeep import Learner, ReelkeepError
from reelkeep.core.settings import FeatureSettings
from reelkeep.encoders.describe import describe
from reelkeep.encoders.encoder import load_pretrained
from reelkeep.encoders.onnx.calibration import drawn_clip
from reelkeep.encoders.onnx.runtime import load_onnx_encoder
from reelkeep.model.folder import ModelFolder
from reelkeep.model.registry import method_settings
from reelkeep.testing.tiny import WIDTH, save_tiny_backbone
from support.samples import BRIEF, write_classes, write_recording

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("video-encoders")
    write_classes(root / "clips", ["red", "blue"])
    return {name: save_tiny_backbone(name, root / name) for name in ("xclip", "vjepa2")}


@pytest.fixture
def clips(folders):
    return folders["xclip"].parent / "clips"


@pytest.fixture
def both(folders):
    return f"{folders['xclip']}+{folders['vjepa2']}"


def test_settings_go_to_the_encoder_that_can_vary_them(both, clips, cli, tmp_path):
    settings = {"size": 48, "frames": 4, "block": 1, "patches": 5}
    with Learner.open(tmp_path / "m", backbone=both, settings=settings) as learner:
        learner.learn(clips)
    xclip, vjepa2 = learner.info().spec["encoders"]
    assert (xclip["frames"], xclip["preprocessing"]["size"]) == (8, 32)
    assert (vjepa2["frames"], vjepa2["preprocessing"]["size"], vjepa2["block"]) == (4, 48, 1)
    assert [stream["steps"] for stream in vjepa2["streams"]] == [2, 2]
    assert vjepa2["patches"] == 5 and "patches" not in xclip
    assert Learner.load(tmp_path / "m", settings=settings).evaluate(clips).accuracy == 100
    assert (
        "started with block=1"
        in cli("learn", tmp_path / "m", clips, "--set", "block=2", code=2).err
    )


def test_another_block_changes_only_its_own_stream(folders, clips, cli, tmp_path):
    def extract(block):
        flags = ["--backbone", folders["vjepa2"], "--set", f"block={block}"]
        cli("extract", clips, "--out", tmp_path / "f.npz", *flags)
        return np.split(np.load(tmp_path / "f.npz")["features"], [WIDTH], 2)

    first, last = extract(1), extract(3)
    assert not np.array_equal(first[0], last[0]) and np.array_equal(first[1], last[1])
    with pytest.raises(ReelkeepError, match=r"block=1 does not fit .*f\.npz, which has block=3"):
        Learner(settings={"block": 1}).learn(tmp_path / "f.npz")


@pytest.mark.parametrize(
    ("backbone", "settings", "cause"),
    [
        ("xclip", {"frames": 4}, "frames=4 does not fit xclip, which has frames=8"),
        ("siglip", {"size": 112}, "size=112 does not fit siglip, which has size=224"),
        ("siglip+xclip", {"block": 3}, "which has no such setting"),
        ("vjepa2", {"frames": 5}, "an even number"),
        ("vjepa2", {"size": 100}, "a multiple of 16"),
        ("vjepa2", {"size": 16}, "from 32"),
        ("vjepa2", {"size": 64, "patches": 17}, "2 to 16 at size=64"),
        ("xclip", {"patches": 9}, "which has no such setting"),
        ("vjepa2", {"block": 25}, "1 to 24"),
        ("siglip+vjepa2", {"speed": "fast"}, "vjepa2 has no speed fast. Use exact or int8"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused_first(
    backbone, settings, cause, clips, monkeypatch
):
    monkeypatch.delattr("reelkeep.encoders.describe.find_checkpoint")
    with pytest.raises(ReelkeepError, match=cause):
        Learner(backbone=backbone, settings=settings).learn(clips)


@pytest.mark.slow
def test_int8_is_close_to_exact_and_is_what_gets_exported(both, clips, cli, cache_folder, tmp_path):
    def extract(speed):
        cli("extract", clips, "--out", tmp_path / "f.npz", "--backbone", both, "--speed", speed)
        return np.load(tmp_path / "f.npz")["features"]

    exact, int8 = extract("exact"), extract("int8")
    assert 0 < np.linalg.norm(int8 - exact) < 0.03 * np.linalg.norm(exact)
    for file in cache_folder.glob("graphs/*"):
        nodes = onnx.load_from_string(file.read_bytes()[:-4]).graph.node
        # Two blocks have six products each. X-CLIP's last MLP sees too few tokens to be converted.
        assert Counter(node.op_type for node in nodes)["MatMulInteger"] >= 2 * 6 - 2
    learner = Learner(settings={"sharpness": 3})
    learner.learn(tmp_path / "f.npz")
    recording = write_recording(tmp_path / "r.mp4", {"red": 2, "blue": 2})
    segments = learner.timeline(recording, reject=False).segments
    assert (segments[0].label, segments[-1].label) == ("red", "blue")
    example = learner.export(tmp_path / "m.onnx")[2]
    printed = subprocess.check_output([sys.executable, example, clips / "red/0.mp4"], text=True)
    (ours,) = learner.predict(clips / "red/0.mp4")
    assert printed.split()[1] == "red"
    assert float(printed.split()[2]) == pytest.approx(ours.score, abs=0.005)


@pytest.mark.parametrize("frames", [4, 32])  # With 32, the export folds a weight into a constant.
@pytest.mark.slow
def test_int8_picks_the_patches_that_exact_does(folders, frames):
    clip = drawn_clip(64, frames)
    settings = FeatureSettings(size=64, frames=frames, patches=8, speed="int8")
    spec = describe(str(folders["vjepa2"]), settings)
    exact, every_patch = (
        np.stack(load_pretrained(spec.model_copy(update={"patches": count}), CPU).encode(clip))
        for count in (8, 16)
    )
    int8 = np.stack(load_onnx_encoder(spec, None).encode(clip))
    assert 0 < np.linalg.norm(int8 - exact) < 0.2 * np.linalg.norm(every_patch - exact)


def test_a_conversion_that_would_change_the_features_is_refused(folders, monkeypatch):
    def unbalanced(norm, *_):
        norm.weight.neg_()

    monkeypatch.setattr("reelkeep.encoders.onnx.levelling._level_channels", unbalanced)
    spec = describe(str(folders["vjepa2"]), FeatureSettings(speed="int8"))
    with pytest.raises(ReelkeepError, match=r"changes its features\). Use .*`speed=exact`"):
        load_onnx_encoder(spec, None)


@pytest.mark.parametrize("method", ["gist", "essential", "ucir"])
def test_methods_learn_from_every_stream_and_plan_their_memory(method, both, clips, tmp_path):
    with Learner.open(
        tmp_path / "m", method, both, settings={} if method == "gist" else BRIEF
    ) as new:
        for name in "red", "blue":
            new.learn({name: clips / name}, keep_features=False)
    learner, record = Learner.load(tmp_path / "m"), ModelFolder(tmp_path / "m").load()[0].record
    assert learner.evaluate(clips).accuracy == 100
    planned = method_settings(record).planned_memory(record.source.shape, [[3], [3]])
    assert learner.info().memory == planned


def test_memory_for_101_classes_is_what_the_docs_say(cli):
    flags = ["--method", "gist", "--backbone", "xclip+vjepa2", "--set", "frames=16"]
    plan = cli("bench", "--protocol", "tcd-ucf101-10x5", *flags, "--plan", "--json").json
    assert plan["memory"]["total"] / 2**20 == pytest.approx(10.6, abs=0.05)


@pytest.mark.parametrize(
    ("protocol", "backbone", "warned"),
    [
        ("tcd-ssv2-10x9", "xclip+vjepa2", ["vjepa2 was trained with the labels of Something"]),
        ("vclimb-kinetics400-10", "xclip", ["xclip was trained with the labels of Kinetics"]),
        ("tcd-ucf101-10x5", "xclip", ["xclip was trained on Kinetics-400, which holds many"]),
        ("tcd-hmdb51-5x5", "owner/xclip-hmdb-2-shot", ["owner/xclip-hmdb-2-shot was trained with"]),
        ("tcd-hmdb51-5x5", "xclip+vjepa2", []),
    ],
)
def test_the_bench_warns_of_a_backbone_that_knows_the_labels(protocol, backbone, warned, cli):
    flags = ["--method", "gist", "--backbone", backbone, "--plan", "--json"]
    warnings = cli("bench", "--protocol", protocol, *flags).json["warnings"]
    found = [line for line in warnings if "was trained" in line]
    assert all(line.startswith(start) for line, start in zip(found, warned, strict=True))


def test_poor_cross_validation_of_a_frame_encoder_suggests_them(tiny, both, cli, tmp_path):
    write_classes(tmp_path / "clips", ["red", "blue"], range(6))
    alike = tmp_path / "alike.csv"
    alike.write_text("".join(f"clips/red/{n}.mp4,{'ab'[n % 2]}\n" for n in range(6)))
    cases = [(alike, tiny, True), (tmp_path / "clips", tiny, False), (alike, both, False)]
    for number, (data, backbone, suggested) in enumerate(cases):
        said = cli("learn", tmp_path / f"m{number}", data, "--backbone", backbone).err
        assert ("keep the videos" in said and "xclip+vjepa2" in said) == suggested
