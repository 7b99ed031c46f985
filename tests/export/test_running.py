"""Predicting from an export, or from a model at int8, where torch cannot be imported."""

import json
import subprocess
import sys
from dataclasses import astuple

import onnx
import pytest

from reelkeep import Export, Learner, ModelError
from support.samples import write_classes, write_recording

LIGHT = """
import json, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split(",")))
from reelkeep.cli.main import main
for command in json.loads(sys.argv[2]):
    try:
        main(command)
    except SystemExit as exit:
        assert not exit.code
"""


@pytest.fixture(scope="module")
def scene(tmp_path_factory, tiny):
    """A model that has learned ranges of a recording, so that it has habits, and its export."""
    folder = tmp_path_factory.mktemp("export")
    write_recording(folder / "day.mp4", {"red": 4, "blue": 4})
    write_recording(folder / "eve.mp4", {"blue": 4, "red": 4})
    rows = [
        f"{name}.mp4,{colours[second // 4]},{second},{second + 1}\n"
        for name, colours in [("day", ["red", "blue"]), ("eve", ["blue", "red"])]
        for second in range(8)
    ]
    (folder / "list.csv").write_text("path,label,start,end\n" + "".join(rows))
    learner = Learner(backbone=tiny, settings={"speed": "int8", "region": "0,0,0.5,1"})
    learner.learn(folder / "list.csv")
    learner.save(folder / "model")
    learner.export(folder / "model.onnx")
    write_recording(folder / "story.mp4", {"red": 2, "green": 2, "blue": 2})
    return folder


def flat(results):
    return [value for each in results for value in astuple(each) if not isinstance(value, tuple)]


def test_an_export_gives_the_predictions_and_timelines_of_its_model(scene, tiny):
    model, export = Learner.load(scene / "model"), Export(scene / "model.onnx")
    clips = write_classes(scene / "test", ["red", "green"], [9])
    ours, theirs = (each.predict(clips, reject=True, reject_rate=0.5) for each in (model, export))
    assert flat(theirs) == pytest.approx(flat(ours), abs=0.01)
    assert [each.label for each in theirs] == ["unknown", "red"]
    ours = model.timeline(scene / "story.mp4", stride=0.5, reject_rate=0).segments
    theirs = export.timeline(scene / "story.mp4", reject_rate=0).segments
    assert flat(theirs) == pytest.approx(flat(ours), abs=0.01)
    assert [part.label for part in theirs] == ["red", "unknown", "blue"]
    about = (scene / "model.onnx.json").read_text()
    assert json.loads(about)["running"]["habits"] and str(tiny) not in about


@pytest.mark.parametrize("name", ["model", "model.onnx"])
def test_commands_need_only_the_light_dependencies(scene, name):
    Learner.load(scene / "model").prepare()  # The encoder is converted once, which needs torch.
    heavy = "torch,transformers,tokenizers,huggingface_hub,matplotlib,jinja2,onnxscript"
    given = [str(scene / name), str(next(write_classes(scene / "one", ["red"], [9]).glob("*/*")))]
    commands = [["predict", *given], ["predict", *given, "--timeline"], ["watch", *given]]
    commands = [[*command, "--no-reject", "--json"] for command in commands]
    run = subprocess.run(
        [sys.executable, "-c", LIGHT, heavy, json.dumps(commands)],
        capture_output=True,
        text=True,
    )
    assert (run.returncode, ['"label": "red"' in line for line in run.stdout.splitlines()]) == (
        0,
        [True] * 4,
    ), run.stderr


def test_a_file_that_cannot_be_run_says_why(cli, scene, tmp_path):
    model = onnx.load(scene / "model.onnx")
    (tmp_path / "cut.onnx").write_bytes(model.SerializeToString()[:5000])
    model.metadata_props[-1].value = json.dumps({"reelkeep": "0.1", "labels": []})
    onnx.save(model, tmp_path / "old.onnx")
    for name, cause in ("cut", "damaged"), ("old", "Export the model again"), ("no", "No such"):
        with pytest.raises(ModelError, match=cause):
            Export(tmp_path / f"{name}.onnx")
    given = scene / "model.onnx", scene / "story.mp4"
    assert "Leave out" in cli("predict", *given, "--backbone", "vit", code=2).err
    assert "no text encoder" in cli("predict", *given, "--zero-shot", "a", code=2).err
