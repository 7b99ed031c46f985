"""The main job as a user does it: separate commands, a real backbone, real video."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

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
        flags = ["--method", "essential+gist", "--backbone", "dinov2-small", "--no-cache"]
        reelkeep("learn", model, clips, *flags, "--set", "frames=3", "--set", "epochs=2")
        shutil.rmtree(clips)
    result = json.loads(reelkeep("evaluate", model, copy("test", names, 3), "--json"))
    assert result["clips"] == 24 and result["accuracy"] >= 75
    assert min(result["per_class"].values()) > 0


@pytest.mark.slow
def test_the_demo_encodes_each_clip_once_and_leaves_a_plot_and_a_model(
    cli, tiny, tmp_path, encoded
):
    out = cli("demo", "--out", tmp_path, "--backbone", tiny).out
    for expected in "finetune", "8 classes", "synthetic", "reelkeep learn model":
        assert expected in out
    assert len(encoded) == 96
    with Image.open(tmp_path / "accuracy.png") as plot:
        assert len(plot.getcolors(2**24)) > 10
    about = cli("info", tmp_path / "model", "--json").json
    assert [task["clips"] for task in about["tasks"]] == [16] * 4
    result = cli("evaluate", tmp_path / "model", tmp_path / "clips", "--json").json
    (row,) = (line.split() for line in out.splitlines() if line.startswith("gist  "))
    assert (row[4], result["learned_from"]) == (f"{result['accuracy']:.0f}%", 0)
