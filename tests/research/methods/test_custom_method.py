import json
import subprocess
import sys
from pathlib import Path

import pytest

from reelkeep import Learner
from reelkeep.testing import MethodContract
from support.samples import write_split_features

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/nearest_mean.py"


class TestExample(MethodContract):
    method = f"{EXAMPLE}:NearestMean"


def test_the_guide_shows_the_example_as_it_is():
    assert EXAMPLE.read_text() in (ROOT / "docs/research/own-method.md").read_text()


def test_bench_runs_it_with_its_own_settings(cli, tmp_path):
    data = write_split_features(tmp_path / "f.npz", list("abcd"))
    methods = f"gist,{EXAMPLE}:NearestMean"
    flags = ["--set", "scale=3", "--increment", 2, "--out", tmp_path, "--tensorboard"]
    assert "report.html" in cli("bench", data, "--method", methods, *flags).out
    assert "NearestMean" in (tmp_path / "report.html").read_text()
    assert len(list((tmp_path / "tensorboard").rglob("events.*"))) == 2
    _, own = json.loads((tmp_path / "results.json").read_text())["runs"]
    assert (own["settings"]["scale"], own["final_accuracy"]) == (3, 100)


def test_a_model_never_runs_a_file_unasked(cli, tmp_path):
    file, mark = tmp_path / "mine.py", tmp_path / "ran"
    file.write_text(f"{EXAMPLE.read_text()}\nopen({str(mark)!r}, 'w').close()\n")
    data = write_split_features(tmp_path / "f.npz", list("ab"))
    cli("learn", tmp_path / "model", data, "--method", f"{file}:NearestMean")
    mark.unlink()
    command = [sys.executable, "-m", "reelkeep", "evaluate", tmp_path / "model", data]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2 and "name it with --method" in refused.stderr
    assert not mark.exists()
    moved = file.rename(tmp_path / "moved.py")
    assert "100.0%" in cli(*command[3:], "--method", f"{moved}:NearestMean").out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone.py:Mine", "gone.py: no such file"),
        ("mine.py:Other", "no subclass of reelkeep.Method named 'Other'"),
        ("mine.py:Clash", "frames is a setting of the features"),
        ("mine.py:Mine", "must also define forget, learn"),
    ],
)
def test_a_wrong_name_says_what_is_missing(cli, tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    clash = EXAMPLE.read_text().replace("scale: float", "frames: float")
    Path("mine.py").write_text(f"{clash}\nclass Mine(Method): pass\nClash = NearestMean\n")
    data = write_split_features(tmp_path / "f.npz", list("ab"))
    assert message in cli("learn", "model", data, "--method", name, code=2).err


CHEAP = """
class Cheap(NearestMean):
    cheap_to_learn = True

    def selects_own_task(self, features, labels):
        return labels == 0
"""


def test_a_method_opts_in_to_cross_validation_and_diagnostics(tmp_path):
    (file := tmp_path / "mine.py").write_text(EXAMPLE.read_text() + CHEAP)
    data = write_split_features(tmp_path / "f.npz", list("ab"))
    for name, held_out, selected in ("NearestMean", [], None), ("Cheap", ["a", "b"], 50):
        learner = Learner(f"{file}:{name}")
        assert list(learner.learn(data).cross_validation) == held_out
        assert learner.evaluate(data).selector_accuracy == selected


def test_a_methods_own_setting_may_be_called_size(tmp_path):
    (file := tmp_path / "mine.py").write_text(EXAMPLE.read_text().replace("scale", "size"))
    with Learner.open(tmp_path / "m", f"{file}:NearestMean", settings={"size": 3}) as learner:
        learner.learn(write_split_features(tmp_path / "f.npz", list("ab")))
    assert Learner.load(tmp_path / "m", settings={"size": 4}).info().settings["size"] == 4
