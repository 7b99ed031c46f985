"""Sweeps, and reports of several benches."""

import csv

import pytest

from reelkeep.research.bench.request import Request
from reelkeep.research.contract import Clips
from support.results import read, run_bench
from support.samples import write_split_features, write_splits


@pytest.fixture
def data(tmp_path):
    return write_split_features(tmp_path / "f.npz", list("abcd"))


def summary(folder):
    with (folder / "tables/summary.csv").open(encoding="utf-8-sig") as file:
        return {next(iter(row.values())): row for row in csv.DictReader(file)}


def test_each_combination_is_a_row_of_the_methods_that_have_its_keys(cli, data, tmp_path):
    command = ["bench", data, "--increment", 2, "--set", "epochs=1", "--no-report", "--json"]
    sweeps = ["--sweep", "exemplars=1,3", "--sweep", "stored_frames=1,2"]
    runs = cli(*command, "--method", "gist,replay", *sweeps, "--out", tmp_path / "a").json["runs"]
    pairs = [(1, 1), (1, 2), (3, 1), (3, 2)]
    names = [f"replay, exemplars={n}, stored_frames={frames}" for n, frames in pairs]
    assert [run["name"] for run in runs] == ["gist", *names]
    flags = ["--method", "replay", "--set", "exemplars=3", "--set", "stored_frames=1"]
    (alone,) = cli(*command, *flags, "--out", tmp_path / "b").json["runs"]
    assert all(runs[3][key] == alone[key] for key in ("settings", "memory", "accuracy_matrix"))


def test_backbones_and_feature_settings_get_features_of_their_own(cli, tiny, tiny_resnet, tmp_path):
    data = write_splits(Clips(tmp_path, tiny), "ab")
    command = ["bench", data, "--increment", 1, "--method", "joint", "--set", "epochs=1"]
    command += ["--sweep", f"backbone={tiny},{tiny_resnet}", "--sweep", "frames=2,4"]
    runs = cli(*command, "--out", tmp_path / "out", "--no-report", "--json").json["runs"]
    assert [run["backbone"] for run in runs] == [str(tiny)] * 2 + [str(tiny_resnet)] * 2
    # `joint` keeps the 4 clips' features, as float32. Both backbones are 24 wide.
    assert [run["memory"]["paper"] for run in runs] == [4 * 4 * 24 * n for n in (2, 4, 2, 4)]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--sweep epochs", "takes KEY=V1,V2"),
        ("--sweep epochs=1,", "takes KEY=V1,V2"),
        ("--sweep epochs=1,0", "epochs"),
        ("--sweep epocs=1,2", "epocs"),
        ("--sweep epochs=1,2 --set epochs=3", "both swept and set"),
        ("--sweep backbone=vit,siglip", "A feature file has one backbone"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(cli, data, tmp_path, flags, cause):
    command = ["bench", data, "--increment", 2, "--out", tmp_path / "out", *flags.split()]
    assert cause in cli(*command, code=2).err
    assert not (tmp_path / "out/results.json").exists()


@pytest.mark.parametrize(
    ("video", "choices", "runs"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"backbone": "xclip"}, False),
        (True, {"settings": {"speed": "int8"}}, False),
        (True, {"settings": {"stored_frames": 1}}, False),
    ],
)
def test_rgb_interpolation_joins_its_ablation_only_where_it_can_run(video, choices, runs):
    settings = {"stored_frames": 2} | choices.get("settings", {})
    request = Request([], 2, ablation="retrieval", **choices | {"settings": settings})
    entrants = request.entrants(video)
    assert [each.record.method for each in entrants[6:]] == ["rgb-interpolation"] * runs


def test_one_report_joins_seeds_and_keeps_other_settings_apart(cli, data, tmp_path):
    folders = [tmp_path / name for name in ("first", "second")]
    for seed, folder in enumerate(folders, 1):
        run_bench(data, folder, ["gist", "finetune"], 2, [seed], epochs=seed)
    before = [read(folder) for folder in folders]
    assert "--out" in cli("report", *folders, code=2).err
    assert "its own report" in cli("report", *folders, "--out", folders[0], code=2).err
    cli("report", *folders, "--out", tmp_path / "both")
    rows = summary(tmp_path / "both")
    runs = {name: row["Runs"] for name, row in rows.items()}
    assert runs == {"gist": "2", "finetune (first)": "1", "finetune (second)": "1"}
    head = before[0]["runs"][1]["diagnostics"]["parameters"]["predictor"]
    assert float(rows["finetune (first)"]["Trained parameters"]) == head > 0
    assert [read(folder) for folder in folders] == before


def test_benches_with_other_tasks_share_no_report(cli, data, tmp_path):
    for increment in 1, 2:
        run_bench(data, tmp_path / str(increment), ["gist"], increment, [1])
    said = cli("report", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "both", code=2).err
    assert "cannot share a report" in said
