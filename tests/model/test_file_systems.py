"""Model folders under git, on network shares, on Windows and on full disks."""

import errno
import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from reelkeep import Learner
from reelkeep.core import files
from reelkeep.testing.toy import write_features
from support.samples import STORED, contents

RELEASED = STORED / "v1-daily/model"


@pytest.fixture
def data(tmp_path):
    return write_features(tmp_path / "ab.npz", {"a": 2, "b": 2})


@pytest.fixture
def model(cli, data, tmp_path):
    cli("learn", tmp_path / "model", data)
    cli("learn", tmp_path / "model", write_features(tmp_path / "c.npz", {"c": 2}))
    return tmp_path / "model"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("released", [True, False])
def test_a_model_survives_gits_conversion_of_line_ends(released, model, tmp_path):
    origin = shutil.copytree(RELEASED if released else model, tmp_path / "origin")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", origin]
    clone = ["clone", "--config", "core.autocrlf=true", ".", cloned := tmp_path / "cloned"]
    for command in ["init"], ["add", "."], ["commit", "-m", "Add a model"], clone:
        subprocess.run([*git, *command], check=True, capture_output=True)
    assert all(b"\r\n" in file.read_bytes() for file in cloned.glob("snapshots/*"))
    assert Learner.load(cloned).info() == Learner.load(origin).info()
    assert Learner.undo(cloned).info() == Learner.undo(origin).info()


@pytest.mark.parametrize(("refusals", "code", "classes"), [(3, 0, "abz"), (99, 2, "abc")])
def test_a_file_that_is_held_open_is_waited_for(refusals, code, classes, cli, model, monkeypatch):
    real, waits = Path.replace, []

    def replace(source, target):
        if target.name == "model.json" and len(waits) < refusals:
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(files.time, "sleep", waits.append)
    cli("rename", model, "c", "z", code=code)
    assert Learner.load(model).classes == list(classes) and 0 < sum(waits) < 5


@pytest.mark.parametrize(("number", "code"), [(errno.EINVAL, 0), (errno.EIO, 2)])
def test_a_folder_that_cannot_be_synced_is_no_fault(number, code, cli, data, tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", fsync)
    cli("learn", tmp_path / "model", data, code=code)
    cli("info", tmp_path / "model", code=code)


def test_undo_on_a_full_disk_says_that_the_model_is_unchanged(cli, model, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(model)
    monkeypatch.setattr(os, "fsync", full)
    said = cli("undo", model, code=2).err
    assert f"{model}: " in said and "No space left" in said and "is unchanged" in said
    assert contents(model) == before


def test_a_folder_with_only_a_placeholder_counts_as_empty(cli, data, tmp_path):
    (tmp_path / "model/lost+found").mkdir(parents=True)
    (tmp_path / "model/.gitkeep").touch()
    cli("learn", tmp_path / "model", data)
    assert Learner.load(tmp_path / "model").classes == ["a", "b"]
    assert (tmp_path / "model/.gitkeep").exists() and (tmp_path / "model/lost+found").exists()


@pytest.mark.parametrize("name", ["loop", "loop/model"])
def test_a_loop_of_links_gets_one_line(name, cli, data, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for command, *rest in ["learn", data], ["predict", data], ["undo"], ["rename", "a", "b"]:
        (line,) = cli(command, tmp_path / name, *rest, code=2).err.splitlines()
        assert str(tmp_path / name) in line and "symbolic links" in line


def test_a_model_given_as_data_is_called_a_model(cli, model, tmp_path):
    for command in ["learn", tmp_path / "new"], ["predict", model], ["check"]:
        assert "this is a model, not data" in cli(*command, model, code=2).err
    shutil.copytree(model, tmp_path / "clips/model")
    (problem,) = cli("check", tmp_path / "clips", "--json", code=2).json["problems"]
    assert "a reelkeep model" in problem["cause"]
