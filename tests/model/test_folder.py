import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from reelkeep import Learner, ModelBusyError, ModelError
from reelkeep.model import folder as folder_module
from reelkeep.model.folder import ModelFolder
from reelkeep.testing.toy import write_features
from support.samples import BRIEF, contents, write_classes

posix = pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals and limits")


@pytest.fixture
def model(tmp_path):
    """A saved model that knows a and b."""
    learner = Learner("essential", settings=BRIEF)
    learner.learn(write_features(tmp_path / "ab.npz", {"a": 4, "b": 4}))
    learner.save(tmp_path / "model")
    return tmp_path / "model"


def add_class(model, name):
    with Learner.open(model) as learner:
        learner.learn(write_features(model.parent / f"{name}.npz", {name: 4}))


def test_a_model_is_json_and_safetensors_and_can_be_moved(model, tmp_path):
    others = ".lock", "MODEL_CARD.md"
    assert {f.suffix for f in contents(model) if f.name not in others} == {".json", ".safetensors"}
    assert not any(str(tmp_path).encode() in content for content in contents(model).values())
    assert Learner.load(model.rename(tmp_path / "moved")).classes == ["a", "b"]


def test_two_snapshots_are_kept_and_share_their_files(model):
    (model / "arrays/notes.txt").write_text("mine")
    for name in "cde":
        add_class(model, name)
    snapshots = [json.loads(file.read_text()) for file in (model / "snapshots").iterdir()]
    assert sorted(len(snapshot["record"]["classes"]) for snapshot in snapshots) == [4, 5]
    first, second = (set(snapshot["parts"].values()) for snapshot in snapshots)
    assert {file.stem for file in (model / "arrays").iterdir()} == first | second | {"notes"}
    assert len(first & second) == 3  # The MR modules of the first three tasks.


def test_saving_no_change_keeps_the_previous_snapshot(model):
    add_class(model, "c")
    before = contents(model)
    add_class(model, "c")
    assert contents(model) == before


# For each line of "folder step", a fork saves the model in argv[1] to the folder, and dies at that
# step of what it does there. Its exit code is the answer.
SAVE_AND_DIE = """
import os, signal, sys
from reelkeep import Learner
def hook(event, arguments):
    global left
    writes = event in ("os.rename", "os.remove", "os.mkdir") or event == "open" and arguments[2] & 3
    if writes and str(arguments[0]).startswith(target):
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)
learner = Learner.load(sys.argv[1])
for line in sys.stdin:
    target, step = line.rsplit(maxsplit=1)
    left = int(step)
    if not os.fork():
        sys.addaudithook(hook)
        learner.save(target, overwrite=True)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@posix
@pytest.mark.parametrize("first_save", [True, False])
@pytest.mark.slow
def test_a_kill_at_any_step_of_saving_leaves_a_whole_model(model, tmp_path, first_save, request):
    add_class(model, "c")
    new = shutil.copytree(model, tmp_path / "new")
    add_class(new, "d")
    command = [sys.executable, "-c", SAVE_AND_DIE, new]
    saver = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    request.addfinalizer(saver.communicate)
    outcomes = []
    for step in range(1, 100):
        target = tmp_path / f"target{step}"
        if not first_save:
            shutil.copytree(model, target)
        print(target, step, file=saver.stdin, flush=True)
        if (code := int(saver.stdout.readline())) == 0:
            break
        assert code == -signal.SIGKILL
        outcomes.append(
            "".join(Learner.load(target).classes) if ModelFolder(target).holds_model() else ""
        )
        # No stale lock or leftover is in the way, and none stays.
        Learner.load(new).save(target, overwrite=True)
        assert not list(target.rglob("*.tmp")) and not (target / ".unfinished").exists()
        assert Learner.load(target).classes == list("abcd")
    assert set(outcomes) == {"" if first_save else "abc", "abcd"} and outcomes == sorted(outcomes)


KILLED_WHILE_ENCODING = """
import os, signal, sys
from reelkeep.cli.main import main
from reelkeep.encoders.cache import FeatureCache
real, done = FeatureCache.put, []
def put(*arguments):
    real(*arguments)
    done.append(1)
    if len(done) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
FeatureCache.put = put
main(sys.argv[1:])
"""


@posix
@pytest.mark.slow
def test_a_rerun_reuses_the_clips_encoded_before_a_kill(tmp_path, tiny, cli, encoded):
    clips = write_classes(tmp_path / "clips", ["red", "blue"])
    command = ["learn", tmp_path / "model", clips, "--backbone", tiny]
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_ENCODING, *command])
    assert killed.returncode == -signal.SIGKILL
    assert "Learned 6 clips" in cli(*command).out
    assert len(encoded) == 2


@posix
@pytest.mark.slow
def test_a_write_that_the_system_cuts_short_leaves_the_old_model(model, tmp_path):
    import resource

    before, data = contents(model), write_features(tmp_path / "c.npz", {"c": 4})
    result = subprocess.run(
        [sys.executable, "-B", "-m", "reelkeep", "learn", model, data],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert "cannot be saved" in result.stderr and "The model is as it was" in result.stderr
    assert contents(model) == before


def test_a_second_writer_is_told_busy_while_readers_go_on(model, tmp_path):
    data = write_features(tmp_path / "c.npz", {"c": 4})
    with Learner.open(model):
        command = [sys.executable, "-m", "reelkeep"]
        second = subprocess.run([*command, "learn", model, data], capture_output=True, text=True)
        assert second.returncode == 2 and "the model is busy" in second.stderr
        subprocess.run([*command, "info", model], check=True, capture_output=True)


def test_another_thread_is_a_second_writer_too(model):
    errors = []

    def write():
        try:
            Learner.load(model).save(model)
        except ModelBusyError as error:
            errors.append(error)

    with Learner.open(model):
        (thread := threading.Thread(target=write)).start()
        thread.join()
    assert len(errors) == 1


def test_a_stale_learner_cannot_undo_anothers_work(model):
    stale = Learner.load(model)
    add_class(model, "c")
    with pytest.raises(ModelBusyError, match="changed since it was loaded"):
        stale.save(model)
    assert Learner.load(model).classes == ["a", "b", "c"]


def test_another_model_is_replaced_only_on_request(model, tmp_path):
    before, other = contents(model), Learner()
    other.learn(write_features(tmp_path / "z.npz", {"z": 2}))
    with pytest.raises(ModelBusyError, match="holds another model"):
        other.save(model)
    assert contents(model) == before
    other.save(model, overwrite=True)
    again = Learner()  # The same script, run a second time, loses nothing.
    again.learn(tmp_path / "z.npz")
    again.save(model)
    assert Learner.load(model).classes == ["z"]


def test_a_change_of_settings_keeps_the_previous_snapshot(model):
    add_class(model, "c")
    before = json.loads((model / "model.json").read_text())
    with Learner.open(model, seed=3):
        pass
    after = json.loads((model / "model.json").read_text())
    assert after["previous"] == before["previous"] and Learner.load(model).info().seed == 3


def test_a_reader_that_writers_overtake_gets_the_new_model(model, monkeypatch):
    real = folder_module.read_snapshot

    def overtaken(*arguments):
        monkeypatch.setattr(folder_module, "read_snapshot", real)
        add_class(model, "c")
        add_class(model, "d")
        return real(*arguments)

    monkeypatch.setattr(folder_module, "read_snapshot", overtaken)
    assert Learner.load(model).classes == list("abcd")


@pytest.mark.parametrize("name", ["thesis.tex", "model.json", "arrays/mine.npy", "arrays"])
def test_a_folder_that_is_not_a_model_is_left_alone(tmp_path, cli, name):
    file = tmp_path / "mine" / name
    file.parent.mkdir(parents=True)
    file.write_text("{}")
    data = write_features(tmp_path / "a.npz", {"a": 2})
    assert "not a" in cli("learn", tmp_path / "mine", data, code=2).err
    assert "this is a file" in cli("learn", file, data, code=2).err
    assert contents(tmp_path / "mine") == {Path(name): b"{}"}


def test_a_failed_first_learn_leaves_no_folder(tmp_path, cli):
    cli("learn", tmp_path / "model", tmp_path / "nothing", code=2)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("pattern", ["model.json", "snapshots/*", "arrays/*"])
@pytest.mark.parametrize("harm", ["cut", "flip", "delete"])
def test_a_damaged_model_is_refused_and_not_written_over(model, tmp_path, cli, pattern, harm):
    file = next(model.glob(pattern))
    content = np.fromfile(file, np.uint8)
    content[-30] ^= 1
    file.unlink() if harm == "delete" else content[: 40 if harm == "cut" else None].tofile(file)
    before = contents(model)
    with pytest.raises(ModelError, match=r"damaged|it has no model\.json"):
        Learner.load(model)
    assert (
        "damaged" in cli("learn", model, write_features(tmp_path / "c.npz", {"c": 2}), code=2).err
    )
    assert contents(model) == before


def test_a_newer_model_asks_for_an_upgrade(model, tmp_path, cli):
    manifest = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(manifest | {"format_version": 99}))
    for command in ["info", model], ["learn", model, tmp_path / "ab.npz"]:
        assert "newer reelkeep (format version 99" in cli(*command, code=2).err


def test_a_model_of_more_steps_than_can_be_sampled_from_video_opens_again(tmp_path):
    features = write_features(tmp_path / "f.npz", {"a": 3, "b": 3}, frames=300, width=8)
    with Learner.open(tmp_path / "m") as learner:
        learner.learn(features)
    assert Learner.load(tmp_path / "m").predict(features) == learner.predict(features)
