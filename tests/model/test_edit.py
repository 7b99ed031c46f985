"""Undo, forget and rename, what `learn` says of new classes, and the model card."""

import numpy as np
import pytest

from reelkeep import Learner
from reelkeep.model.folder import ModelFolder
from reelkeep.testing.toy import toy_features, write_features
from support.samples import contents


@pytest.fixture
def teach(cli, tmp_path):
    def run(counts, *flags, seed=0, file="t.npz"):
        return cli(
            "learn", tmp_path / "model", write_features(tmp_path / file, counts, seed), *flags
        )

    return run


def test_undo_gives_back_the_very_files_and_keeps_one_step(cli, teach, tmp_path):
    model = tmp_path / "model"
    teach({"a": 3, "b": 3})
    first = contents(model)
    assert "nothing to undo" in cli("undo", model, code=2).err
    teach({"c": 3})
    teach({"c": 3})  # Nothing is new, so it is no step.
    assert "knows 2 classes" in cli("undo", model).out
    assert contents(model) == first
    assert "nothing to undo" in cli("undo", model, code=2).err
    assert teach({"c": 3}, "--json").json["learned"] == 3


def test_tasks_stop_counting_a_forgotten_classs_clips(cli, teach, tmp_path):
    for seed, counts in enumerate([{"a": 2}, {"a": 1, "b": 3}, {"b": 4}, {"b": 5, "c": 6}]):
        teach(counts, seed=seed, file=f"{seed}.npz")
    cli("forget", tmp_path / "model", "b")
    tasks = cli("info", tmp_path / "model", "--json").json["tasks"]
    expected = [(["a"], 2), (["a"], 1), ([], 0), (["c"], 6)]
    assert [(task["classes"], task["clips"]) for task in tasks] == expected


def test_a_damaged_undo_copy_never_replaces_the_model(cli, teach, tmp_path):
    teach({"a": 3})
    (first,) = (tmp_path / "model/snapshots").iterdir()
    teach({"b": 3})
    first.write_text("{}")
    assert "damaged" in cli("undo", tmp_path / "model", code=2).err
    assert Learner.load(tmp_path / "model").classes == ["a", "b"]


@pytest.mark.parametrize("flags", [[], ["--method", "essential+gist", "--set", "epochs=1"]])
def test_forget_leaves_nothing_of_the_class_in_the_folder(flags, cli, teach, tmp_path):
    model = tmp_path / "model"
    teach({"a": 3, "secret": 3}, *flags)
    teach({"z": 3}, file="z.npz")
    state = ModelFolder(model).load()[0].state
    traces = [
        b"secret",
        state["statistics"]["means"][1, 0],
        state["reelkeep.familiarity"]["means"][1],
    ]
    if flags:
        traces += list(state["episodic"]["values"][state["episodic"]["labels"] == 1])

    def found():
        stored = b"".join(contents(model).values())
        return {bytes(memoryview(trace)) in stored for trace in traces}

    assert found() == {True}
    assert "cannot be undone" in cli("forget", model, "secret").out
    assert found() == {False}
    assert "nothing to undo" in cli("undo", model, code=2).err
    test = write_features(tmp_path / "test.npz", {"a": 1, "secret": 1, "z": 1}, 9)
    labels = [p.label for p in Learner.load(model).predict(test, reject=True, reject_rate=0)]
    assert labels[1] == "unknown" and "secret" not in labels
    teach({"secret": 3})
    cli("undo", model)
    assert found() == {False}


def test_a_refused_correction_changes_nothing(cli, teach, tmp_path):
    model = tmp_path / "model"
    for command in ["undo"], ["forget", "a"], ["rename", "a", "b"]:
        assert "no such model" in cli(command[0], model, *command[1:], code=2).err
    assert not model.exists()
    teach({"wave": 2, "jump": 2})
    before = contents(model)
    assert "Did you mean 'wave'?" in cli("forget", model, "jump", "wav", code=2).err
    assert "last class" in cli("forget", model, "jump", "wave", code=2).err
    assert "already" in cli("rename", model, "jump", "wave", code=2).err
    assert "empty" in cli("rename", model, "jump", " ", code=2).err
    assert contents(model) == before


def test_a_renamed_class_keeps_its_clips_and_can_be_undone(cli, teach, tmp_path):
    model = tmp_path / "model"
    teach({"a": 2, "b": 2})
    cli("rename", model, "a", "zebra")
    assert [p.label for p in Learner.load(model).predict(tmp_path / "t.npz")] == [
        *["zebra"] * 2,
        *"bb",
    ]
    assert cli("info", model, "--json").json["tasks"][0]["classes"] == ["b", "zebra"]
    assert Learner.undo(model).classes == ["a", "b"]


def test_a_former_name_still_evaluates_and_captures_no_new_clip(cli, teach, tmp_path):
    model, test = tmp_path / "model", write_features(tmp_path / "test.npz", {"a": 2, "b": 2}, 9)
    teach({"a": 2, "b": 2})
    old, new = np.load(tmp_path / "t.npz")["features"][:2], np.load(test)["features"][:1]
    np.savez(grown := tmp_path / "grown.npz", features=[*old, *new], labels=["a"] * 3)
    assert "differs from 'b' only in case" in cli("rename", model, "a", "B").err
    assert "reads like a rejection" in cli("rename", model, "B", "unknown").err
    cli("rename", model, "unknown", "z")
    assert cli("evaluate", model, test, "--json").json["per_class"] == {"b": 100, "z": 100}
    said = cli("learn", model, grown).err
    assert "'z', which keeps its 2 known clips" in said and "'a' is learned as a new class" in said
    assert "Nothing new" in cli("learn", model, grown).out
    assert Learner.load(model).info().clips == {"z": 2, "b": 2, "a": 1}
    cli("forget", model, "a")
    assert cli("evaluate", model, test, "--json").json["unlearned"] == {"a": 2}


def test_old_folders_do_not_undo_a_swap_of_names_but_single_clips_still_move(cli, teach, tmp_path):
    teach({"a": 2, "b": 3})
    for old, new in "ax", "ba", "xb":
        cli("rename", tmp_path / "model", old, new)
    assert "Nothing new" in teach({"a": 2, "b": 3}).out
    assert Learner.load(tmp_path / "model").info().clips == {"b": 2, "a": 3}
    features = np.load(tmp_path / "t.npz")["features"]
    for rows, labels, counts in ([2], "b", (3, 2)), ([0, 1, 2, 3, 4], "babaa", (2, 3)):
        np.savez(tmp_path / "moved.npz", features=features[rows], labels=list(labels))
        assert "Moved 1 clip" in cli("learn", tmp_path / "model", tmp_path / "moved.npz").out
        assert tuple(Learner.load(tmp_path / "model").info().clips.values()) == counts


def test_learn_says_which_classes_a_new_one_is_confused_with(cli, teach, tmp_path):
    assert teach({"a": 10}, "--json").json["cross_validation"] == {}
    features, _ = toy_features({"b": 8, "a": 2, "c": 6, "d": 1}, 1)
    np.savez(tmp_path / "t.npz", features=features, labels=[*"b" * 10, *"c" * 6, "d"])
    report = Learner.load(tmp_path / "model").learn(tmp_path / "t.npz").cross_validation
    assert report.keys() == {"b", "c"}
    assert vars(report["b"]) == {"accuracy": 80, "clips": 10, "confused_with": {"a": 2}}
    lines = cli("learn", tmp_path / "model", tmp_path / "t.npz").out.splitlines()
    assert ["b", "80%", "of", "10", "a", "(2)"] in [line.split() for line in lines]
    assert any("under 20 clips" in line for line in lines)


def test_cross_validation_finds_nothing_in_random_labels(tmp_path):
    features = np.random.default_rng(0).normal(size=(60, 8, 64))
    np.savez(tmp_path / "t.npz", features=features, labels=list("abc") * 20)
    learner = Learner()
    held_out = learner.learn(tmp_path / "t.npz").cross_validation.values()
    assert np.mean([each.accuracy for each in held_out]) < 55
    assert learner.evaluate(tmp_path / "t.npz").accuracy > 90


def test_a_name_like_a_known_one_gets_a_warning(teach):
    teach({"brush_hair": 1})
    assert "'BrushHair' differs from 'brush_hair' only" in teach({"BrushHair": 1}).err
    assert "differs" not in teach({"BrushHair": 1}, seed=1).err


def test_the_card_follows_the_model_and_keeps_names_as_text(teach, tmp_path):
    teach({"a": 2})
    teach({"<b>x|[y](http://z)": 3})
    card = (tmp_path / "model/MODEL_CARD.md").read_text()
    assert "2 classes, learned in 2 tasks" in card and "holds no pictures" in card
    assert r"| \<b\>x\|\[y\](http\://z) | 3 |" in card
