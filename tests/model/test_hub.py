"""Pushing and pulling, with the hub's real client and a stand-in for its server."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from reelkeep import Learner
from reelkeep.testing.toy import toy_features, write_features
from support.hub import TOKEN, repository, standing_in
from support.samples import contents, write_classes

NAME = "hf://gym/moves"


@pytest.fixture
def hub(tmp_path):
    """The client reads its address when it is imported, so commands run in new processes."""
    with standing_in() as server:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"

        def run(*arguments, code=0, token=TOKEN, stdin=subprocess.DEVNULL):
            own = {"HF_HOME": str(tmp_path / f"home {token}"), "HF_TOKEN": token}
            command = [sys.executable, "-m", "reelkeep", *map(str, arguments)]
            options = {"cwd": tmp_path, "stdin": stdin, "capture_output": True, "text": True}
            result = subprocess.run(command, env=environment | own, **options)
            assert result.returncode == code and "Traceback" not in result.stderr, result.stderr
            return result.stdout + result.stderr * ("--json" not in arguments)

        server.run = run
        server.files = lambda: server.repositories["gym/moves"].revisions["main"][1]
        yield server


@pytest.fixture
def model(cli, tmp_path):
    features, labels = toy_features({"a": 4, "b": 4})
    np.savez(tmp_path / "t.npz", features=features, labels=labels, groups=["x", "y"] * 4)
    cli("learn", tmp_path / "model", tmp_path / "t.npz", "--keep-features")
    cli("learn", tmp_path / "model", write_features(tmp_path / "c.npz", {"c": 1}))
    return tmp_path / "model"


@pytest.mark.slow
def test_a_push_is_asked_for_private_and_without_the_undo_copy(hub, model, cli, tmp_path):
    said = hub.run("push", model, NAME, "--keep-features", code=2)
    assert "features and the file names of 9 clips" in said and "names of 2 groups" in said
    assert "1 class of one clip" in said and "Add --yes" in said and not hub.repositories
    (model / "notes.txt").write_text("mine")
    assert "in private" in hub.run("push", model, NAME, "--yes")
    assert hub.repositories["gym/moves"].private and "notes.txt" not in hub.files()
    uploaded, feature = b"".join(hub.files().values()), toy_features({"a": 4})[0][0].astype("f2")
    for private in feature.tobytes(), b"t.npz", b'"x"':
        assert private not in uploaded and private in b"".join(contents(model).values())
    assert sum(name.startswith("snapshots/") for name in hub.files()) == 1
    answers = hub.run("predict", NAME, tmp_path / "t.npz", "--reject", "--json")
    assert answers == cli("predict", model, tmp_path / "t.npz", "--reject", "--json").out
    assert "could not be downloaded" in hub.run("info", NAME, token="", code=2)


@pytest.mark.skipif(os.name == "nt", reason="uses a POSIX terminal")
def test_a_terminal_is_asked(hub, model):
    keyboard, terminal = os.openpty()
    for answer, code in (b"\n", 2), (b"y\n", 0):
        os.write(keyboard, answer)
        assert "in private? [y/N]" in hub.run("push", model, NAME, stdin=terminal, code=code)
        assert bool(hub.repositories) == (code == 0)


@pytest.mark.slow
def test_a_pulled_model_learns_on_and_replaces_the_pushed_one(hub, model, cli, tmp_path):
    flags = "--yes", "--public", "--keep-features"
    first = hub.run("push", model, NAME, *flags).split()[1].rstrip(",")
    hub.files()["README.md"] = b"Edited on the hub."
    hub.run("pull", NAME, copy := tmp_path / "copy", token="")
    assert Learner.load(copy).info() == Learner.load(model).info()
    cli("forget", copy, "--group", "x")
    assert "repository's history" in hub.run("push", copy, NAME, *flags)
    assert hub.files()["README.md"] == b"Edited on the hub."
    assert b'"x"' not in b"".join(v for k, v in hub.files().items() if k.endswith(".json"))
    for name, groups in (NAME, ["y"]), (first, ["x", "y"]):
        assert list(json.loads(hub.run("info", name, "--json"))["groups"]) == groups


@pytest.mark.slow
def test_a_push_goes_only_where_it_was_meant_to(hub, model):
    hub.repositories["gym/open"] = repository(False)
    hub.repositories["gym/other"] = repository(True, **{"config.json": b"{}"})
    assert "is public, so nothing" in hub.run("push", model, "hf://gym/open", "--yes", code=2)
    assert "holds something else" in hub.run("push", model, "hf://gym/other", "--yes", code=2)
    assert "hf auth login" in hub.run("push", model, NAME, "--yes", token="", code=2)
    assert [len(each.revisions) for each in hub.repositories.values()] == [2, 2]
    assert "not a reelkeep model" in hub.run("info", "hf://gym/other", code=2)


@pytest.mark.slow
def test_video_commands_take_a_model_on_the_hub(hub, cli, tiny, tmp_path):
    clips = write_classes(tmp_path / "clips", ["red", "blue"])
    cli("learn", tmp_path / "model", clips, "--backbone", tiny)
    assert "which is not uploaded" in hub.run("push", tmp_path / "model", NAME, "--yes")
    assert "Wrote 6 clips" in hub.run("extract", clips, "--model", NAME, "--out", "f.npz")
    assert "Wrote moves.onnx" in hub.run("export", NAME)


def test_commands_that_change_a_model_refuse_one_on_the_hub(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in (
        ["learn", NAME, "t.npz"],
        ["forget", NAME, "a"],
        ["rename", NAME, "a", "z"],
        ["undo", NAME],
        ["merge", model, model, "--out", NAME],
    ):
        assert f"{NAME}: a model on the hub cannot be changed" in cli(*command, code=2).err
    assert "hf://OWNER/NAME" in cli("info", "hf://moves", code=2).err
    assert "hf://OWNER/NAME" in cli("push", model, "gym/moves", code=2).err
    assert "holds a model already" in cli("pull", NAME, model, code=2).err
    assert not list(tmp_path.glob("hf*"))
