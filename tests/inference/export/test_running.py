"""Predicting from an export, or from a model at int8, where torch cannot be imported."""

import json
import subprocess
import sys
import tomllib
from dataclasses import astuple
from pathlib import Path

import av
import numpy as np
import onnx
import pytest

from reelkeep import Export, Learner, ModelError, read_frames
from reelkeep.inference.export import example
from support.odd_videos import set_matrix
from support.samples import write_classes, write_recording, write_video
from support.serving import Client
from support.streaming import free_port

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
    """A model of ranges of recordings, so that it has transitions, and its export."""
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


def test_a_stored_export_without_the_features_output_gives_the_same_timeline(scene, tmp_path):
    model = onnx.load(scene / "model.onnx")
    assert [model.graph.output.pop().name for _ in "ab"] == ["scene_distance", "features"]
    about = json.loads(model.metadata_props[-1].value)
    about |= about.pop("inputs")["frames"]
    model.metadata_props[-1].value = json.dumps(about)
    onnx.save(model, tmp_path / "model.onnx")
    stored, new = (Export(folder / "model.onnx") for folder in (tmp_path, scene))
    assert stored.timeline(scene / "story.mp4") == new.timeline(scene / "story.mp4")


def lightly(*commands):
    """Run commands where only the light install's packages can be imported."""
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())
    left_out = project["tool"]["hatch"]["metadata"]["hooks"]["custom"]["beyond-light"]
    heavy = ",".join(line.partition(">")[0].replace("-", "_") for line in left_out)
    return [sys.executable, "-c", LIGHT, heavy, json.dumps(commands, default=str)]


@pytest.fixture
def red_clip(scene, tmp_path):
    Learner.load(scene / "model").prepare()  # The encoder is converted once, which needs torch.
    return next(write_classes(tmp_path / "one", ["red"], [9]).glob("*/*"))


@pytest.mark.parametrize("name", ["model", "model.onnx"])
@pytest.mark.slow
def test_commands_need_only_the_light_dependencies(scene, red_clip, name):
    given = scene / name, red_clip, "--no-reject", "--json"
    command = lightly(["predict", *given], ["predict", *given, "--timeline"], ["watch", *given])
    lines = subprocess.check_output(command, text=True).splitlines()
    assert ['"label": "red"' in line for line in lines] == [True] * 4


def test_the_server_predicts_without_torch(scene, red_clip):
    port = free_port()
    command = lightly(["serve", scene / "model", "--port", str(port)])
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            assert any(f":{port}".encode() in line for line in server.stdout)
            _, prediction = Client(port).ask("/api/predict", [red_clip])
            _, timeline = Client(port).ask("/api/timeline", [red_clip], reject="false")
        finally:
            server.kill()
    assert prediction["label"] == timeline["segments"][0]["label"] == "red"


def test_the_light_install_says_what_it_lacks(scene, red_clip, tiny):
    command = lightly(["learn", scene / "new", red_clip.parents[1], "--backbone", tiny])
    assert (
        "which is not installed" in subprocess.run(command, capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_the_example_turns_and_mirrors_as_the_reader_does(rotation, mirror, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (1, 6, 8, 3), np.uint8)
    video = write_video(tmp_path / "a.mp4", frames.repeat(8, 1).repeat(8, 2))
    set_matrix(video, rotation, mirror)
    with av.open(str(video)) as container:
        theirs = np.asarray(example.upright(next(container.decode(video=0))), float)
    assert theirs == pytest.approx(read_frames(video, 1)[0], abs=8)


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
