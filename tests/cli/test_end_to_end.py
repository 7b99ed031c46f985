"""The main job as a user does it: separate commands, a real backbone, real video."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from reelkeep.testing.tiny import save_tiny_backbone
from support.samples import SHARED


def reelkeep(*arguments):
    result = subprocess.run(
        [sys.executable, "-m", "reelkeep", *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.hub
@pytest.mark.shared
def test_four_commands_teach_eight_actions_whose_videos_are_then_deleted(tmp_path):
    source, model = SHARED / "data/ucf16", tmp_path / "model"
    names = sorted(folder.name for folder in (source / "train").iterdir())[::2]

    def copy(split, classes, count):
        for name in classes:
            (tmp_path / split / name).mkdir(parents=True)
            for clip in sorted((source / split / name).iterdir())[:count]:
                shutil.copyfile(clip, tmp_path / split / name / clip.name)
        return tmp_path / split

    for first in range(0, 8, 2):
        clips = copy("train", names[first : first + 2], 4)
        flags = ["--method", "essential", "--backbone", "dinov2-small", "--no-cache"]
        reelkeep("learn", model, clips, *flags, "--set", "frames=3", "--set", "epochs=2")
        shutil.rmtree(clips)
    result = json.loads(reelkeep("evaluate", model, copy("test", names, 3), "--json"))
    assert result["clips"] == 24 and result["accuracy"] >= 75
    assert min(result["per_class"].values()) > 0


def test_the_demo_shows_a_table_a_plot_and_next_steps(cli, tiny, tmp_path):
    out = cli("demo", "--out", tmp_path, "--backbone", tiny).out
    for expected in "essential", "finetune", "8 classes", "synthetic", "reelkeep learn model":
        assert expected in out
    runs = json.loads((tmp_path / "results.json").read_text())["runs"]
    assert all(len(run["accuracy_matrix"]) == 4 for run in runs)
    with Image.open(tmp_path / "accuracy.png") as plot:
        assert len(plot.getcolors(2**24)) > 10
    assert sum(cli("check", tmp_path / "clips", "--json").json["classes"].values()) == 96


def test_the_movement_demo_compares_backbones_on_the_same_poses(cli, tiny, tmp_path, monkeypatch):
    video = str(save_tiny_backbone("xclip", tmp_path / "video"))
    monkeypatch.setattr("reelkeep.demo.run.MOVEMENT_BACKBONE", video)
    monkeypatch.chdir(tmp_path)
    out = cli("demo", "--movement", "--backbone", tiny).out
    assert "6 classes" in out and "same poses" in out
    results = sorted(tmp_path.glob("reelkeep-demo/movement/backbone-*/results.json"))
    assert ['"xclip"' in path.read_text() for path in results] == [False, True]
    assert len(cli("check", "reelkeep-demo/movement/clips", "--json").json["classes"]) == 6
