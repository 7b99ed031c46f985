"""The public API that needs no learner."""

import subprocess
import sys

import pytest

import reelkeep
from reelkeep import DataError, Learner, ModelError, SavedModel
from reelkeep.testing.toy import write_features
from support.samples import write_classes


def test_check_and_extract_take_what_learn_takes(tiny, tmp_path):
    clips = write_classes(tmp_path / "clips", ["red", "blue"])
    (clips / "red/bad.mp4").touch()
    data = {name: sorted((clips / name).iterdir()) for name in ("red", "blue")}

    report = reelkeep.check(data, picture=str(tmp_path / "sheet.png"))
    assert report.classes == {"blue": 3, "red": 3} and (tmp_path / "sheet.png").exists()
    assert [(each.kind, each.cause) for each in report.problems] == [("unusable", "empty file")]

    out = str(tmp_path / "f.npz")
    written = reelkeep.extract(data, out, backbone=tiny, settings={"frames": 2}, skip_bad=True)
    assert (written.clips, written.shape[0], len(written.problems)) == (6, 2, 1)
    assert Learner().learn(out).per_class == {"blue": 3, "red": 3}
    with pytest.raises(DataError, match="Leave out `picture`"):
        reelkeep.check(out, picture=tmp_path / "sheet.png")


def test_a_saved_model_tells_its_changes_and_is_locked_and_deleted(tmp_path):
    saved = SavedModel(tmp_path / "model")
    assert not saved.exists()
    with pytest.raises(ModelError, match="no such model"):
        saved.revision()

    with Learner.open(saved.path) as learner:
        learner.learn(write_features(tmp_path / "f.npz", {"a": 3, "b": 3}))
    first = saved.revision()
    assert first.previous is None and saved.last_change() is None

    with saved.locked():
        command = [sys.executable, "-m", "reelkeep", "rename", saved.path, "a", "x"]
        assert "is busy" in subprocess.run(command, capture_output=True, text=True).stderr
        with Learner.open(saved.path) as learner:
            learner.rename("a", "c")
    assert saved.revision().previous == first.current
    assert saved.last_change() == "renaming “a” to “c”"

    saved.undo()
    assert saved.revision() == first
    saved.delete()
    assert not saved.exists()
