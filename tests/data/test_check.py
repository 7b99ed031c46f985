import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep.data.check import Item, find_all
from reelkeep.data.names import lookalikes
from support.samples import write_classes


def found(report):
    return [(problem["kind"], problem["input"]) for problem in report["problems"]]


def test_findings_in_video_name_both_files_and_do_not_fail(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "d/train", ["red"])
    assert cli("check", "d", "--json").json["problems"] == []
    copies = {"train/red/9.mp4": 0, "train/Red/a.mp4": 1, "test/red/t.mp4": 2}
    for name, number in copies.items():
        (tmp_path / "d" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"d/train/red/{number}.mp4", f"d/{name}")
    report = cli("check", "d", "--json").json
    assert found(report) == [
        ("duplicate", "d/train/red/9.mp4"),
        ("conflict", "d/train/red/1.mp4"),
        ("leak", "d/test/red/t.mp4"),
        ("small", "Red"),
        ("lookalike", "red"),
    ]
    others = ["red/0.mp4", "Red/a.mp4", "red/2.mp4", "Red/a.mp4", "Red/a.mp4"]
    assert all(o in p["cause"] for o, p in zip(others, report["problems"], strict=True))
    (tmp_path / "d/train/red/bad.mp4").touch()
    unusable, findings = cli("check", "d", code=2).out.split("5 findings to look at")
    assert "1 unusable" in unusable and "Unusable: d/train/red/bad.mp4" in unusable
    assert "Leak: d/test/red/t.mp4" in findings


def test_ranges_of_one_video_are_clips_of_their_own(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write_classes(tmp_path, ["red"], [0]) / "red")
    shutil.copy("0.mp4", "copy.mp4")
    rows = [f"0.mp4,x,train,{start},{end}" for start, end in [(0, 0.1), (0.1, 0.2), (0.05, 0.2)]]
    rows += ["copy.mp4,x,train,,0.1", "0.mp4,x,test,0.2,0.3", "copy.mp4,x,test,0.05,0.15"]
    (tmp_path / "red/l.csv").write_text("\n".join(rows))
    assert found(cli("check", "l.csv", "--json").json) == [
        ("duplicate", "copy.mp4#t=0,0.1"),
        ("leak", "copy.mp4#t=0.05,0.15"),
    ]


def test_findings_in_a_feature_file_name_its_rows(cli, tmp_path):
    np.savez(
        tmp_path / "f.npz",
        features=np.array([0, 1, 2, 0, 1, 2]).reshape(6, 1, 1),
        labels=["é", "é", "é", unicodedata.normalize("NFD", "é"), "b", "é"],
        splits=["train"] * 5 + ["test"],
        ids=list("pqrstu"),
    )
    report = cli("check", tmp_path / "f.npz", "--json").json
    assert report["classes"] == {"b": 1, "é": 5}
    assert found(report) == [("duplicate", "s"), ("conflict", "t"), ("leak", "u"), ("small", "b")]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20), st.integers(1, 6)), max_size=12))
def test_a_leak_is_a_test_range_that_overlaps_a_train_range(ranges):
    items = [
        Item(str(at), "x", "train" if train else "test", "file", start, start + length)
        for at, (train, start, length) in enumerate(ranges)
    ]
    learned = {t for train, start, n in ranges if train for t in range(start, start + n)}
    tests = [item for item in items if item.split == "test"]
    leaks = [i.name for i in tests if learned & set(range(i.start_seconds, i.end_seconds))]
    assert [finding.input for finding in find_all(items) if finding.kind == "leak"] == leaks


def test_lookalikes_are_new_names_beside_known_and_earlier_ones():
    new = ["apply_eye_makeup", "run", "apply eye-makeup", "apply_eye_makeup", "Run"]
    assert lookalikes(new, ["ApplyEyeMakeup", "run", "Run"]) == [
        ("apply_eye_makeup", "ApplyEyeMakeup"),
        ("apply eye-makeup", "ApplyEyeMakeup"),
        ("apply eye-makeup", "apply_eye_makeup"),
    ]


@pytest.mark.parametrize(
    "names", [("1.5", "15"), ("-1", "1"), ("C", "C++"), ("-", "_"), ("é", "e\u0301"), ("é", "e")]
)
def test_names_that_differ_otherwise_or_not_at_all_are_no_lookalikes(names):
    assert lookalikes(names, []) == []
