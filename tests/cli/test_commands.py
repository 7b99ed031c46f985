import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from reelkeep.core import progress
from reelkeep.testing.toy import toy_features, write_features
from support.samples import write_classes, write_split_features


@pytest.fixture
def model(cli, tmp_path):
    cli("learn", tmp_path / "model", write_split_features(tmp_path / "f.npz", ["a", "b", "c"]))
    return tmp_path / "model"


LISTING_MODULES = """
import atexit, sys
from reelkeep.cli.main import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def imported_by(*arguments):
    command = [sys.executable, "-c", LISTING_MODULES, *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return set(printed.splitlines()[-1].split())


def test_commands_load_only_what_they_need(model, tmp_path):
    assert not {"torch", "av", "numpy"} & imported_by("learn", "--help")
    assert "torch" not in imported_by("--help")
    assert "torch" not in imported_by("info", model)
    assert "torch" not in imported_by("check", write_classes(tmp_path / "clips", ["red"]))
    data = write_features(tmp_path / "d.npz", {"d": 2})
    for command in "learn", "predict":
        modules = imported_by(command, model, data)
        assert not {"torch", "transformers", "jinja2", "reelkeep.research"} & modules
        assert sum(name.startswith("reelkeep.cli") for name in modules) <= 8


def test_help_lists_the_research_commands_and_a_typo_finds_them(cli):
    assert {"learn", "bench", "report", "cache"} <= set(cli("--help").out.split())
    assert "--increment" in cli("bench", "-h").out
    assert "Did you mean 'bench'" in cli("bensh", code=2).err


def test_learn_takes_train_and_evaluate_takes_test(cli, model, tmp_path):
    assert cli("info", model, "--json").json["clips"] == {"a": 8, "b": 8, "c": 8}
    result = cli("evaluate", model, tmp_path / "f.npz", "--json").json
    assert (result["accuracy"], result["clips"]) == (100, 12)
    assert result["per_class"] == {"a": 100, "b": 100, "c": 100}
    assert (
        "100.0% on 24 clips" in cli("evaluate", model, tmp_path / "f.npz", "--split", "train").out
    )


def test_learn_says_what_it_learned_and_skipped(cli, model, tmp_path):
    grown = write_split_features(tmp_path / "g.npz", ["a", "b", "c", "d"])
    assert cli("learn", model, grown).out.splitlines()[:2] == [
        "Learned 8 clips of 1 class (new: d).",
        "Skipped 24 clips already learned, or repeated.",
    ]
    assert cli("learn", model, grown, "--json").json["skipped"] == 32


def test_predict_prints_a_line_a_clip(cli, model, tmp_path):
    np.savez(tmp_path / "new.npz", features=toy_features({"c": 1, "a": 1}, 9)[0], ids=["x", "y"])
    lines = cli("predict", model, tmp_path / "new.npz", "--json", "--top", 2).out.splitlines()
    first, second = map(json.loads, lines)
    assert first.keys() == {"input", "label", "score", "top", "unknown", "familiarity"}
    assert (first["input"], first["label"], second["label"]) == ("x", "c", "a")
    assert len(first["top"]) == 2 and first["top"][0] == {"label": "c", "score": first["score"]}
    assert cli("predict", model, tmp_path / "new.npz").out.startswith(
        f"x\tc\t{first['score']:.3f}\n"
    )


def test_info_describes_the_model(cli, model):
    info = cli("info", model, "--json").json
    assert (info["backbone"], info["classes"]) == (None, ["a", "b", "c"])
    assert info["tasks"] == [{"classes": ["a", "b", "c"], "clips": 24}]
    memory = info["memory"]
    parts = "episodic", "semantic", "retrieval", "statistics"
    assert memory.keys() == {*parts, "total", "paper"}
    assert memory["total"] == sum(memory[part] for part in parts) > 0
    assert "in total" in cli("info", model).out


def test_class_names_stay_text(cli, tmp_path):
    names = ["[bold]x[/]", "../up", "走", "a\x1b[2J\nb"]
    data = write_features(tmp_path / "f.npz", dict.fromkeys(names, 3))
    printed = cli("learn", tmp_path / "m", data).out + cli("info", tmp_path / "m").out
    predicted = cli("predict", tmp_path / "m", data).out
    assert "[bold]x[/]" in printed and "走" in printed and "\x1b" not in printed + predicted
    assert len(predicted.splitlines()) == 12
    assert cli("info", tmp_path / "m", "--json").json["classes"] == sorted(names)


@pytest.mark.slow
def test_check_counts_clips_and_names_problems(cli, odd, tmp_path):
    clips = write_classes(tmp_path / "clips/train", ["red", "blue"]).parent
    write_classes(clips / "test", ["red"], [7])
    assert cli("check", clips, "--json").json["classes"] == {"blue": 3, "red": 4}
    for name in "empty.mp4", "truncated.webm":
        shutil.copy(odd[0] / name, clips / "test/red")
    report = cli("check", clips, "--json", code=2).json
    assert report["problems"] == [
        {"input": str(clips / "test/red/empty.mp4"), "cause": "empty file", "kind": "unusable"}
    ]
    assert "cut short" in report["warnings"][0]["cause"]
    assert report["splits"] == {"train": {"blue": 3, "red": 3}, "test": {"red": 2}}
    assert "8 usable clips, 1 unusable" in cli("check", clips, code=2).out


@pytest.mark.slow
def test_skip_bad_counts_what_it_skips(cli, tiny, tmp_path):
    clips = write_classes(tmp_path / "clips", ["red", "blue"])
    (clips / "red/bad.mp4").touch()
    for command in [
        ["learn", tmp_path / "m", clips, "--backbone", tiny],
        ["evaluate", tmp_path / "m", clips],
        ["extract", clips, "--out", tmp_path / "f.npz", "--backbone", tiny],
    ]:
        refused = cli(*command, code=2)
        assert "bad.mp4: empty file" in refused.err and not refused.out
        assert "Skipped 1 unusable clip." in cli(*command, "--skip-bad").out
    assert len(cli("predict", tmp_path / "m", clips, "--skip-bad").out.splitlines()) == 6


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("info nothing", "nothing: no such model"),
        ("predict f.npz f.npz", "f.npz: not a model"),
        ("learn model f.npz --set epochs", "KEY=VALUE"),
        ("learn new f.npz --device tpu", "'tpu' is not available"),
        ("learn f.npz/model f.npz", "cannot be written"),
        ("extract f.npz --out g.npz", "features already"),
        ("extract clips --out clips/red/0.mp4", "ends in .npz"),
        ("extract clips --out f.npz/g.npz", "cannot be written"),
        ("bench f.npz --increment 1 --seeds one --out out", "whole numbers"),
        ("bench f.npz --increment 4 --out out", "from 1 to the 3 classes"),
        ("bench f.npz --increment 1 --set nonsense=1 --out out", "no setting 'nonsense'"),
        ("bench f.npz --increment 1 --out f.npz", "f.npz: File exists"),
        ("bench clips --increment 1 --out out", "needs train and test clips"),
        ("demo --out .", "in the demo's way"),
    ],
)
def test_unusable_input_exits_with_2_and_a_cause(cli, model, monkeypatch, command, message):
    monkeypatch.chdir(model.parent)
    write_classes(model.parent / "clips", ["red"], [0])
    result = cli(*command.split(), code=2)
    assert message in result.err and not result.out


def test_long_work_reports_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress.time, "monotonic", iter([0, 6, 12, 18]).__next__)
    with progress.ProgressLines().stage("Encoding", 20) as advance:
        for _ in range(3):
            advance()
    monkeypatch.undo()
    assert capsys.readouterr() == ("", "Encoding: 2/20, 1:48 left\n")


def test_names_that_reverse_the_text_or_are_very_long_do_not_spoil_a_table(cli, tmp_path):
    data = write_features(tmp_path / "f.npz", {"a\u202eb": 3, "x" * 3999 + "y": 3})
    model = tmp_path / "m"
    for command in ["learn", model, data], ["info", model], ["evaluate", model, data]:
        printed = cli(*command).out
        assert "a\\u202eb" in printed and "\u202e" not in printed and "xy" in printed
        assert max(map(len, printed.splitlines())) < 300
    assert "x" * 3999 + "y" in cli("predict", model, data).out  # Programs read these lines.
