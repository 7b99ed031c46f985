import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from reelkeep.core.progress import Progress
from reelkeep.model.folder import ModelFolder
from reelkeep.model.model import Model
from reelkeep.research.bench.files import claimed
from reelkeep.research.bench.run import Bench, code_fingerprint
from reelkeep.testing.toy import toy_features

# The fifth save is that of the second run's second task. Its steps are on disk, its model is not.
KILLED = """
from reelkeep.research.bench import diagnostics
diagnostics._views = lambda *_: {}  # As in this process: see conftest.py.
import os, signal, sys
from reelkeep.cli.main import main
from reelkeep.model.folder import ModelFolder

saves, real = [], ModelFolder._commit
def commit(*given):
    saves.append(1)
    if len(saves) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*given)
ModelFolder._commit = commit
main(sys.argv[1:])
"""


class Stop(Exception):
    pass


def write_data(path, seed=0):
    """Noisy enough that any change in training shows. The hashes do not follow the values."""
    features, labels = toy_features(dict.fromkeys("abcdef", 20), seed, noise=2)
    hashes = [f"{row:064}" for row in range(120)]
    np.savez(path, features=features, labels=labels, splits=["train", "test"] * 60, hashes=hashes)
    return path


@pytest.fixture
def data(tmp_path):
    return write_data(tmp_path / "f.npz")


@pytest.fixture
def learned(monkeypatch):
    """The number of each task that is really learned."""
    numbers, real = [], Model.with_task

    def with_task(model, *rest):
        numbers.append(len(model.record.tasks) + 1)
        return real(model, *rest)

    monkeypatch.setattr(Model, "with_task", with_task)
    return numbers


def runs(folder, name="results.json"):
    return [run | {"seconds": 0} for run in json.loads((folder / name).read_text())["runs"]]


def gist(data, out, stop_after=None, seeds=(1,), **settings):
    def on_task(name, seed, number, accuracy, memory):
        if number == stop_after:
            raise Stop

    return Bench(["gist"], 2, seeds=seeds, settings=settings).run(data, out, Progress(), on_task)


def interrupt(data, out, after):
    with pytest.raises(Stop):
        gist(data, out, after)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_bench_resumes_with_the_same_result(cli, data, tmp_path, learned):
    command = ["bench", data, "--no-report", "--method", "essential", "--increment", "2"]
    command += ["--seeds", "1,2", "--set", "epochs=1", "--out"]
    killed = subprocess.run([sys.executable, "-c", KILLED, *command, tmp_path / "killed"])
    assert killed.returncode == -signal.SIGKILL and len(runs(tmp_path / "killed")) == 1

    assert "resuming after task 1" in cli(*command, tmp_path / "killed").err
    assert learned == [2, 3]
    cli(*command, tmp_path / "whole")
    assert runs(tmp_path / "killed") == runs(tmp_path / "whole")
    assert [path.name for path in (tmp_path / "killed").glob("[!.]*")] == ["results.json"]


def test_a_run_stopped_after_its_last_task_is_only_scored(data, tmp_path, learned):
    interrupt(data, tmp_path / "stopped", after=3)
    gist(data, tmp_path / "stopped")
    assert learned == [1, 2, 3]
    gist(data, tmp_path / "whole")
    assert runs(tmp_path / "stopped") == runs(tmp_path / "whole")


def test_finished_runs_are_not_repeated_and_never_lost(data, tmp_path, learned):
    first = gist(data, tmp_path)
    before = (tmp_path / "results.json").read_bytes()
    assert gist(data, tmp_path) == first and len(learned) == 3
    assert list(tmp_path.glob("results*")) == [tmp_path / "results.json"]

    gist(data, tmp_path, shrinkage=0.9)
    assert (tmp_path / "results.1.json").read_bytes() == before and len(learned) == 6
    assert gist(data, tmp_path, seeds=[2, 1])[1] == first[0] and len(learned) == 9
    assert runs(tmp_path, "results.2.json")[0]["settings"]["shrinkage"] == 0.9


def test_other_settings_or_data_leave_a_checkpoint_alone(data, tmp_path, learned):
    interrupt(data, tmp_path, after=2)
    learned.clear()
    gist(data, tmp_path, shrinkage=0.9)
    gist(write_data(data, seed=1), tmp_path)
    gist(write_data(data), tmp_path)
    assert learned == [1, 2, 3, 1, 2, 3, 3]


def test_the_content_of_a_methods_file_counts(tmp_path):
    file, seen = tmp_path / "mine.py", []
    for content in "rate = 1", "rate = 2", "rate = 1":
        file.write_text(content)
        seen.append(code_fingerprint(f"{file}:Mine"))
    assert seen[0] == seen[2] != seen[1]


@pytest.mark.parametrize("pattern", ["steps.json", "*.safetensors"])
def test_a_damaged_checkpoint_starts_its_run_again(data, tmp_path, learned, caplog, pattern):
    interrupt(data, tmp_path, after=1)
    (model,) = tmp_path.glob("checkpoints/*/model")
    assert len(ModelFolder(model).load()[0].record.tasks) == 1
    next(tmp_path.rglob(pattern)).write_text("[")
    gist(data, tmp_path)
    assert learned == [1, 1, 2, 3] and "is damaged" in caplog.text


def test_a_file_that_is_not_ours_is_set_aside(data, tmp_path):
    (tmp_path / "results.json").write_text("[1, 2]")
    gist(data, tmp_path)
    assert (tmp_path / "results.1.json").read_text() == "[1, 2]"


def test_a_second_bench_on_the_same_folder_is_told_busy(cli, data, tmp_path, learned):
    with claimed(tmp_path):
        assert "busy" in cli("bench", data, "--increment", 2, "--out", tmp_path, code=2).err
    assert not learned
