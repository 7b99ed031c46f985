import csv
import json

import numpy as np
import pytest
import torch

from reelkeep import read_frames
from reelkeep.core.progress import Progress
from reelkeep.research.bench.results import FAILS, HOLDS, WITHIN_SPREAD, verdict
from reelkeep.research.bench.run import Bench
from reelkeep.research.nn.retrieval import MemoryRetrieval
from reelkeep.research.paper import reproduction
from reelkeep.research.paper.ablations import Ablation
from reelkeep.research.synthetic.movements import Movements
from support.samples import write_split_features

MAIN_RUNS = "replay, l = 8", "replay, l = 2", "essential, l = 2"


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    """The puppets' poses and scenes, seen by a random network in place of an encoder."""
    movements, random = Movements(12, train=60, test=30, side=0), np.random.default_rng(0)
    labels = np.repeat(np.arange(12), 90)
    poses = np.stack([movements.poses(label, random) for label in labels])
    scenes = random.normal(0, 0.5, (len(labels), 1, 6)).repeat(8, 1)
    seen = np.tanh(np.concatenate([poses, scenes], 2) @ random.normal(0, 0.3, (10, 48)))
    splits = np.where(np.arange(len(labels)) % 90 < 60, "train", "test")
    path = tmp_path_factory.mktemp("poses") / "poses.npz"
    np.savez(path, features=seen.astype("f"), labels=[f"m{n:02}" for n in labels], splits=splits)
    return path


@pytest.fixture(scope="module")
def quick_form(features, tmp_path_factory):
    """Run the three variants of the main claim with the default preset. Replay is run once."""
    out = tmp_path_factory.mktemp("runs")

    def run(folder=out, names=MAIN_RUNS):
        variants = tuple(each for each in reproduction.STUDY.variants if each.name in names)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reproduction, "STUDY", Ablation("", "", variants))
            bench = Bench(increment=4, seeds=[1000, 1993], reproduce="essential", device="cpu")
            return bench.run(features, folder, Progress())

    return run


@pytest.mark.slow
def test_essential_recovers_most_of_what_sparse_replay_loses(quick_form):
    runs = quick_form()
    assert reproduction.recovered(runs, "final_accuracy") >= 70
    assert [claim.verdict for claim in reproduction.claims(runs)[:4]] == [HOLDS] * 4
    learned, random = (np.mean(reproduction.distances(runs, k)) for k in ("learned", "random"))
    assert random > 1.5 * learned


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["stored frames", "prompt"])
def test_the_quick_form_fails_if_the_mr_module_ignores(quick_form, fault, monkeypatch, tmp_path):
    replay, whole = quick_form(names=MAIN_RUNS[:2]), MemoryRetrieval.forward

    def broken(self, prompt, sparse, frames):
        if fault == "prompt":
            return whole(self, torch.zeros_like(prompt), sparse, frames)
        return whole(self, prompt, torch.zeros_like(sparse), frames)

    monkeypatch.setattr(MemoryRetrieval, "forward", broken)
    runs = replay + quick_form(tmp_path, MAIN_RUNS[2:])
    assert reproduction.recovered(runs, "final_accuracy") < 70


@pytest.mark.parametrize(
    ("higher", "lower", "expected"),
    [
        ([50, 52, 54], [45, 46, 47], HOLDS),
        ([45, 46, 47], [50, 52, 54], FAILS),
        ([50, 51, 52], [42, 48, 54], WITHIN_SPREAD),
        ([50, 50], [50, 50], WITHIN_SPREAD),
        ([90], [10], WITHIN_SPREAD),
    ],
)
def test_a_verdict_needs_a_gap_beyond_both_spreads(higher, lower, expected):
    assert verdict(higher, lower) == expected


def test_each_row_of_table_3_differs_from_the_whole_method_in_its_own_way():
    entrants = Bench(increment=2, reproduce="essential").entrants(video=False)
    settings = {each.variant.name: each.record.settings for each in entrants}
    whole = settings["essential, l = 2"]

    def differences(name):
        return {key: value for key, value in settings[name].items() if value != whole[key]}

    assert len(settings) == 19 and {each.record.preset for each in entrants} == {"default"}
    assert differences("losses: static") == {"beta": 0}
    assert differences("losses: temporal") == {"alpha": 0}
    assert differences("scope: global MR, task prompt") == {"retrieval_scope": "global"}
    assert differences("retrieval: mlp") == {"retrieval": "mlp"}


def test_synthetic_classes_differ_by_their_course_and_not_by_their_mean_pose():
    movements, random = Movements(6, 1, 1, 32), np.random.default_rng(0)
    means = np.array(
        [np.mean([movements.poses(n, random) for _ in range(400)], 0) for n in range(6)]
    )
    assert np.abs(means.mean(1)).max() < 0.05
    assert means.std(0).mean() > 0.5


def test_drawing_resumes_and_gives_the_same_clips(tmp_path):
    movements = Movements(2, 2, 1, 32)
    first, *others = sorted(movements.write(tmp_path, Progress()).glob("*/*/*.mp4"))
    content, times = first.read_bytes(), [path.stat().st_mtime_ns for path in others]
    first.unlink()
    movements.write(tmp_path, Progress())
    assert first.read_bytes() == content and times == [p.stat().st_mtime_ns for p in others]
    assert len({path.read_bytes() for path in others}) == 5
    drawn = np.stack(movements.pictures(0, 2)).astype(int)
    assert np.abs(read_frames(first, 8) - drawn).mean() < 15


@pytest.mark.slow
def test_one_command_draws_clips_and_ends_in_a_report(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(reproduction, "SYNTHETIC", Movements(4, 3, 2, 32))
    brief = ["--set", "epochs=1", "--set", "epoch_steps=1", "--set", "tiny_epoch_steps=1"]
    command = ["bench", "--reproduce", "essential", "--out", tmp_path, "--backbone", tiny, *brief]
    first = cli(*command, "--increment", 2, "--seeds", 7)
    assert "on synthetic clips it gives no verdict" in first.out
    assert "The clips are synthetic" in first.err

    with (tmp_path / "tables/verdicts.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header[2] == "Here, on synthetic clips" and len(rows) == 24
    assert rows[-1][:2] == ["Table 3 (c)", "Both losses beat the temporal one"]
    assert rows[-1][3:] == ["48.9 against 47.1", WITHIN_SPREAD]
    plots = {path.stem for path in tmp_path.glob("plots/*.png")}
    assert plots == {"figure-4", "figure-5", "table-3a", "table-3b", "table-3c"}

    # The report needs only the results, even of a bench that was stopped early.
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["settings"]["reproduction"] == {"paper": "essential", "synthetic": True}
    (early := tmp_path / "early").mkdir()
    (early / "results.json").write_text(json.dumps(results | {"runs": results["runs"][:2]}))
    cli("report", early)
    assert "no verdict" in (early / "report.html").read_text()

    again = cli(*command, "--increment", 2, "--seeds", 7)
    assert again.err.count("already finished") == 20 and again.out == first.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--reproduce", "pivot"], "Give --reproduce essential"),
        (["--reproduce", "essential", "--method", "gist"], "chooses its own runs"),
        (["--reproduce", "essential", "--set", "stored_frames=4"], "would undo the reproduction"),
        (["--reproduce", "essential", "--set", "frames=16"], "8 frames of a clip, not 16"),
        (["--reproduce", "essential", "--preset", "compact"], "not the paper's MR module"),
        (["--reproduce", "essential", "--set", "epoch=4"], "Did you mean 'epochs'"),
    ],
)
def test_a_mistake_is_refused_before_any_clip_is_drawn(cli, tmp_path, flags, message):
    assert message in cli("bench", *flags, "--out", tmp_path / "out", code=2).err
    assert not (tmp_path / "out").exists()


def test_the_plan_of_the_reproduction_draws_nothing(cli, tmp_path):
    plan = json.loads(cli("bench", "--reproduce", "essential", "--plan", "--json").out)
    assert [len(task["classes"]) for task in plan["tasks"]] == [8, 4, 4, 4]
    assert (plan["clips"]["train"], plan["seeds"]) == (2000, [1000, 1993, 2021])


def test_departures_are_listed_without_a_protocol(cli, tmp_path):
    data = write_split_features(tmp_path / "f.npz", "abcd")

    def departures(*flags):
        plan = cli("bench", data, "--increment", 2, "--plan", "--json", *flags).out
        return " ".join(json.loads(plan)["departures"])

    usual = departures("--method", "essential")
    assert "epochs 15, not 50" in usual and "statistics" not in usual and "retrieval" not in usual
    assert "adds gist's statistics" in departures("--method", "essential+gist")
    assert "retrieval anchored, not cross-attention" in departures("--preset", "compact")
    assert departures("--preset", "paper").startswith(
        "essential has gradient_norm 1, not 0; tiny_epoch_steps 6, not 1. No protocol"
    )
    assert "keeps features of a frozen backbone" in departures("--method", "icarl")
    assert departures("--method", "gist,finetune") == ""
    auto = cli("bench", "--protocol", "tcd-ucf101-10x5", "--set", "learning_rate=auto", "--plan")
    assert "learning_rate is auto" in auto.err
