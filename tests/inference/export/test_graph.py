"""One ONNX model, run without torch."""

import json
import subprocess
import sys

import pytest

from reelkeep import Learner
from reelkeep.data.clips import Clip
from reelkeep.encoders.onnx.runtime import import_onnxruntime
from reelkeep.encoders.views import View, render
from reelkeep.model.folder import ModelFolder
from support.samples import as_flags, write_classes, write_recording

CASES = {
    "gist": {"framing": "crop"},
    "essential": {"speed": "fast", "framing": "pad", "epochs": 1},
}


@pytest.mark.parametrize("method", CASES)
@pytest.mark.slow
def test_the_example_gives_the_labels_and_scores_of_predict(method, cli, tiny, tmp_path):
    model, clips = tmp_path / "model", write_classes(tmp_path / "clips", ["red", "blue"])
    cli("learn", model, clips, "--method", method, "--backbone", tiny, *as_flags(CASES[method]))
    cli("learn", model, write_classes(tmp_path / "more", ["aqua"]))
    assert "model.onnx.py CLIP" in cli("export", model).out

    write_classes(tmp_path / "test", ["red", "blue", "aqua", "purple", "gray"], [9])
    uneven, trimmed = [*range(20), *range(20, 220, 20)], range(-18, 12)
    for name, ticks in ("uneven.mkv", uneven), ("trimmed.mp4", trimmed), ("even.avi", None):
        write_recording(tmp_path / "test/red" / name, {"red": 2, "blue": 1}, ticks=ticks)
    tests = sorted(tmp_path.glob("test/*/*"))
    command = [sys.executable, "-X", "importtime", tmp_path / "model.onnx.py", *tests]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert " torch\n" not in run.stderr and " reelkeep\n" not in run.stderr
    theirs = [line.split("\t") for line in run.stdout.splitlines()]
    predictions = Learner.load(model).predict(tests, reject=True)
    assert {each.unknown for each in predictions} == {False, True}
    for (_, label, shown), ours in zip(theirs, predictions, strict=True):
        expected = ours.familiarity if ours.unknown else ours.score
        assert (label, float(shown)) == (ours.label, pytest.approx(expected, abs=0.005))
    graph = import_onnxruntime().InferenceSession(tmp_path / "model.onnx")
    frames = render(Clip(tests[0]), View(), ModelFolder(model).load()[0].record.source.encoders[0])
    (ours,) = Learner.load(model).predict(tests[0], reject=True)
    familiarity, features = graph.run(["familiarity", "features"], {"frames": frames})
    assert familiarity == pytest.approx(ours.familiarity, abs=1e-3)
    assert (features**2).sum(1) == pytest.approx([1] * len(frames), abs=1e-3)
    about = json.loads((tmp_path / "model.onnx.json").read_text())
    assert about["labels"] == ["aqua", "blue", "red"] and 0.5 < about["threshold"] < 1
    assert about["inputs"]["frames"]["framing"] == CASES[method]["framing"]
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_what_cannot_be_exported_says_so(cli, tiny, tmp_path):
    clips = write_classes(tmp_path / "clips", ["red", "blue"], [0])
    cli("learn", tmp_path / "m", clips, "--method", "l2p", "--backbone", tiny, "--set", "epochs=1")
    assert "l2p cannot be exported" in cli("export", tmp_path / "m", code=2).err
    cli("learn", tmp_path / "g", clips, "--backbone", tiny)
    assert "ends in .onnx" in cli("export", tmp_path / "g", "--out", tmp_path, code=2).err
    assert not list(tmp_path.glob("*.onnx*"))
