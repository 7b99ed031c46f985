"""An engineer's commands need neither torch nor the research wing, and load few modules."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import reelkeep
from support.samples import STORED, write_classes, write_recording

MOST_MODULES = 90
BACKBONE = "--backbone", STORED / "v2/xclip", "--speed", "int8"
# Runs the commands of a JSON list in one process, and prints their exit codes and its modules.
RUN = """
import json, sys
from reelkeep.cli.main import main
codes = []
for command in json.loads(sys.argv[1]):
    try:
        main(command)
    except SystemExit as exit:
        codes.append(exit.code or 0)
print(json.dumps([codes, list(sys.modules)]))
"""


def run(folder, *commands, **environment):
    given = json.dumps([list(map(str, command)) for command in commands])
    options = {"cwd": folder, "env": os.environ | environment, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", RUN, given], check=True, **options)
    codes, modules = json.loads(done.stdout.splitlines()[-1])
    return codes, set(modules), done.stderr


@pytest.fixture
def footage(cli, tmp_path):
    """A folder with clips, once the encoder has been converted, which does take torch."""
    write_classes(tmp_path / "clips", ["red", "green", "blue"])
    cli(
        "extract",
        write_classes(tmp_path / "one", ["pink"], [0]),
        *BACKBONE,
        "--out",
        tmp_path / "f.npz",
    )
    return tmp_path


def test_learning_and_predicting_load_no_torch_no_research_and_few_modules(footage):
    commands = ["learn", "model", "clips", *BACKBONE], ["predict", "model", "clips", "--reject"]
    codes, modules, said = run(footage, *commands)
    ours = {name for name in modules if name.partition(".")[0] == "reelkeep"}
    assert codes == [0, 0], said
    assert not {"torch", "transformers", "reelkeep.research"} & modules
    assert len(ours) <= MOST_MODULES, sorted(ours)


@pytest.mark.slow
def test_the_engineers_commands_work_without_the_research_wing(footage):
    without = shutil.ignore_patterns("research", "__pycache__")
    shutil.copytree(Path(reelkeep.__file__).parent, footage / "source/reelkeep", ignore=without)
    write_recording(footage / "day.mp4", {"red": 1, "blue": 1})
    (footage / "day.csv").write_text("path,label,start,end\nday.mp4,red,0,1\nday.mp4,blue,1,2\n")
    commands = [
        "--help",
        "check clips --picture clips.png",
        "learn model clips",
        "extract one --model model --out pink.npz",
        "learn other pink.npz",
        "merge model other --out model",
        "rename model pink rose",
        "undo model",
        "forget model green",
        "clips model",
        "info model",
        "predict model day.mp4 --timeline --picture day.png",
        "evaluate model clips --report clips.html",
        "evaluate model day.csv --timeline --report day.html",
        "watch model day.mp4",
        "export model --out model.onnx",
        "predict model.onnx day.mp4",
        "cache clear",
    ]
    commands = [command.split() for command in commands]
    commands[2] += BACKBONE
    refused = ["learn", "new", "clips", "--method", "essential"], ["bench", "clips"]
    codes, _, said = run(footage, *commands, *refused, PYTHONPATH=str(footage / "source"))
    assert codes == [0] * len(commands) + [2, 2], said
    assert "needs reelkeep.research, which is not installed" in said
