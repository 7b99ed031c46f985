"""The command as a process: its locale, signals, threads and memory limit."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from reelkeep import Learner
from reelkeep.testing.toy import write_features

REELKEEP = [sys.executable, "-m", "reelkeep"]
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and libraries")

# Ctrl-C arrives while a module is being imported, which may turn it into another error.
INTERRUPTED_IMPORT = """
import runpy, signal, sys
module = sys.argv.pop(1)

class Interrupt:
    def find_spec(self, name, *_):
        if name == module:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if name in ("numpy", "onnx"):
                    raise ImportError("its C extensions failed to load")
                raise

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupt())
runpy.run_module("reelkeep", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["typer", "pydantic", "numpy"])
def test_ctrl_c_during_start_up_gives_one_line(module, tmp_path):
    data = write_features(tmp_path / "f.npz", {"a": 1})
    command = [sys.executable, "-c", INTERRUPTED_IMPORT, module, "learn", tmp_path / "m", data]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stderr.strip()) == (130, "Interrupted.")
    assert not (tmp_path / "m").exists()


def test_ctrl_c_while_an_extra_is_imported_does_not_call_it_missing(tmp_path):
    (export := tmp_path / "m.onnx").touch()
    command = [sys.executable, "-c", INTERRUPTED_IMPORT, "onnx", "predict", export, "clip.mp4"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stderr.strip()) == (130, "Interrupted.")


def test_redirected_results_are_utf_8_in_any_locale(tmp_path):
    data = write_features(tmp_path / "f.npz", {"café 手": 3})
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    run = subprocess.run([*REELKEEP, "check", data], capture_output=True, env=windows, check=True)
    assert "café 手".encode() in run.stdout


@linux
@pytest.mark.parametrize(("chosen", "spins"), [({}, 1000), ({"OMP_WAIT_POLICY": "PASSIVE"}, 0)])
@pytest.mark.slow
def test_idle_threads_hardly_spin_unless_the_user_has_chosen(chosen, spins, tmp_path):
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    data = write_features(tmp_path / "f.npz", {"a": 1})
    run = subprocess.run(
        [*REELKEEP, "learn", tmp_path / "m", data, "--method", "finetune", "--set", "epochs=1"],
        env=plain | chosen | {"OMP_DISPLAY_ENV": "VERBOSE"},
        capture_output=True,
        text=True,
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in run.stderr


@linux
@pytest.mark.parametrize("method", ["gist", "replay"])
def test_features_too_wide_for_the_memory_are_refused_at_once(method, tmp_path):
    data = write_features(tmp_path / "f.npz", {"a": 1, "b": 1}, width=32768)
    limited = ["sh", "-c", 'ulimit -v 5000000; exec "$@"', "sh", *REELKEEP]
    command = [*limited, "learn", tmp_path / "m", data, "--method", method]
    run = subprocess.run(command, capture_output=True, text=True)
    (line,) = run.stderr.splitlines()
    assert run.returncode == 2 and "width 32,768" in line and "may use 4.8 GiB" in line


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_memory_that_runs_out_later_gets_one_line(library, cli, tmp_path, monkeypatch):
    allocate = __import__(library).empty
    monkeypatch.setattr("reelkeep.model.gist.Gist.learned", lambda *_: allocate(2**58))
    data = write_features(tmp_path / "f.npz", {"a": 1})
    assert "The memory ran out" in cli("learn", tmp_path / "m", data, code=2).err


@pytest.mark.slow
def test_scoring_needs_no_memory_for_clips_times_classes(tmp_path):
    classes, random = 400, np.random.default_rng(0)
    for name, clips in ("train", classes + 1), ("test", 10_000):
        features, labels = random.normal(size=(clips, 1, 8)), np.arange(clips) % classes
        np.savez(tmp_path / f"{name}.npz", features=features, labels=labels)
    learner = Learner()
    learner.learn(tmp_path / "train.npz")
    tracemalloc.start()
    learner.evaluate(tmp_path / "test.npz")
    learner.predict(tmp_path / "test.npz", top=1, reject=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * classes * 4
