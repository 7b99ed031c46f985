import json

import numpy as np
import pytest

from reelkeep.core.progress import Progress
from reelkeep.research.bench import results as metrics
from reelkeep.research.bench.request import Request
from reelkeep.research.bench.results import backward_forgetting, step_accuracies
from reelkeep.research.bench.run import Bench
from reelkeep.research.bench.schedule import class_order, split_tasks
from reelkeep.research.paper.ablations import ABLATIONS, Ablation, Variant
from support.samples import spec_of, write_split_features


def test_class_order_is_tcds():
    names = [f"{i:03}" for i in range(101)]
    assert class_order(reversed(names), 1000)[:5] == ["037", "097", "056", "055", "033"]
    assert class_order(names[:51], 1993)[:5] == ["043", "041", "023", "014", "013"]


def test_tasks_take_the_base_first_and_the_rest_last():
    assert split_tasks(list("abcdef"), 2, 3) == [list("abc"), list("de"), ["f"]]
    assert split_tasks(list("abcd"), 2, None) == [list("ab"), list("cd")]


def test_metrics_on_a_worked_example():
    matrix = [[90], [70, 80], [60, 75, 100]]
    # With 10, 30 and 10 test clips: 9 of 10 right, then 7 + 24 of 40, then 6 + 22.5 + 10 of 50.
    assert step_accuracies(matrix, [10, 30, 10]) == pytest.approx([90, 77.5, 77])
    assert metrics.average_incremental_accuracy(matrix, [10, 30, 10]) == pytest.approx(81.5)
    # With 4, 1 and 1 classes: (4 x 60 + 75 + 100) / 6, and unweighted (60 + 75 + 100) / 3.
    assert metrics.average_accuracy(matrix, [4, 1, 1]) == pytest.approx(415 / 6)
    assert metrics.average_accuracy(matrix) == pytest.approx(235 / 3)
    # The first task, of 4 classes, lost 30 points, and the second, of 1 class, lost 5.
    assert backward_forgetting(matrix, [4, 1, 1]) == pytest.approx((4 * 30 + 5) / 5)
    assert backward_forgetting([[90]], [4]) == 0


def test_every_figure_of_a_run_on_a_worked_example(tmp_path):
    # Seed 0 orders the classes c, b, a. Task 1 is c and b, and task 2 is a. One of b's three test
    # clips looks like an a: it is right while a is unknown and b the nearer, and wrong after.
    looks = {"a": [1, 0, 0], "b": [1, 1, 0], "c": [-1, 0, 1]}
    clips = [(name, name, "train") for name in "abc" * 4]
    clips += [(name, look, "test") for name, look in ["cc", "bb", "bb", "ba", "aa"]]
    labels, shown, splits = zip(*clips, strict=True)
    noise = np.random.default_rng(0).normal(0, 0.01, (len(clips), 8, 3))
    features = np.array([looks[name] for name in shown])[:, None] + noise
    np.savez(tmp_path / "f.npz", features=features, labels=labels, splits=splits)
    told = []
    (run,) = Bench(["gist"], 1, seeds=[0], base=2).run(
        tmp_path / "f.npz", tmp_path, Progress(), lambda *given: told.append(given)
    )
    assert (run.class_order, run.task_sizes, run.test_clips) == (list("cba"), [2, 1], [4, 1])
    assert run.accuracy_matrix == [[100], [75, 100]]
    assert run.final_accuracy == pytest.approx(80)
    assert run.average_incremental_accuracy == pytest.approx((100 + 80) / 2)
    assert run.average_accuracy == pytest.approx((2 * 75 + 100) / 3)
    assert (run.average_accuracy_unweighted, run.backward_forgetting) == (87.5, 25)
    assert run.per_class == pytest.approx({"a": 100, "b": 200 / 3, "c": 100})
    assert run.confusions == [("a", "a", 1), ("b", "a", 1), ("b", "b", 2), ("c", "c", 1)]
    first, last = run.memory_by_task
    assert first.total < last.total and last == run.memory
    steps = [(1, 100, dict(first)), (2, run.final_accuracy, dict(last))]
    assert told == [("gist", 0, *step) for step in steps]


def test_bench_compares_methods_over_seeds(cli, tmp_path):
    data = write_split_features(tmp_path / "f.npz", list("abcdef"))
    command = ["bench", data, "--no-report", "--method", "essential,finetune", "--increment", 2]
    command += ["--seeds", "1,2", "--set", "exemplars=3", "--set", "learning_rate=0.01"]
    table = cli(*command, "--set", "epochs=4", "--set", "rehearsal_epochs=2", "--out", tmp_path).out
    results = json.loads((tmp_path / "results.json").read_text())
    runs = results["runs"]
    assert [(run["method"], run["seed"]) for run in runs] == [
        (method, seed) for method in ("essential", "finetune") for seed in (1, 2)
    ]
    assert runs[0]["class_order"] == runs[2]["class_order"] != runs[1]["class_order"]
    for run in runs:
        matrix = run["accuracy_matrix"]
        assert [len(row) for row in matrix] == [1, 2, 3]
        assert run["final_accuracy"] == pytest.approx(np.mean(matrix[-1]))
        steps = [np.mean(row) for row in matrix]
        assert run["average_incremental_accuracy"] == pytest.approx(np.mean(steps))
    assert runs[0]["final_accuracy"] > runs[2]["final_accuracy"] + 20
    assert runs[0]["backward_forgetting"] < runs[2]["backward_forgetting"]
    assert runs[0]["settings"]["exemplars"] == 3 and "exemplars" not in runs[2]["settings"]
    assert results["settings"]["increment"] == 2 and "torch" in results["versions"]
    assert "essential" in table and "±" in table


def test_a_class_without_test_clips_is_refused(cli, tmp_path):
    splits = ["train", "test", "train"]
    np.savez(tmp_path / "f.npz", features=np.ones((3, 2, 4)), labels=list("aab"), splits=splits)
    result = cli("bench", tmp_path / "f.npz", "--increment", 1, "--out", tmp_path, code=2)
    assert "no test clips of b" in result.err


@pytest.fixture
def ablation(monkeypatch):
    variants = (
        Variant(
            "no matching",
            "essential",
            {"alpha": 0, "stored_frames": 2},
            {("tcd-ssv2-10x9", "clip"): 46.3},
        ),
        Variant("no retrieval", "replay", {"stored_frames": 2}, {}),
        Variant("pictures", "rgb-interpolation", {"stored_frames": 2}, {}, "RGB"),
    )
    monkeypatch.setitem(ABLATIONS, "mine", Ablation("Mine", "Table 8", variants))
    return ["bench", "--no-report", "--ablation", "mine"]


def test_an_ablation_runs_its_variants_over_the_seeds(cli, ablation, tmp_path):
    command = [*ablation, write_split_features(tmp_path / "f.npz", list("abcd")), "--increment", 2]
    command += ["--seeds", "1,2", "--set", "epochs=1", "--set", "rehearsal_epochs=1"]
    results = cli(*command, "--out", tmp_path, "--json").json
    runs = results["runs"]
    assert [(run["name"], run["method"], run["seed"]) for run in runs] == [
        (*variant, seed)
        for variant in [("no matching", "essential"), ("no retrieval", "replay")]
        for seed in (1, 2)
    ]
    assert {(run["preset"], run["published"]) for run in runs} == {("authors", None)}
    assert runs[0]["settings"]["alpha"] == 0
    described = {"name": "mine", "title": "Mine", "source": "Table 8", "left_out": ["RGB"]}
    assert results["settings"]["ablation"] == described


def test_a_variant_wins_over_the_protocol_and_cannot_be_undone(cli, ablation):
    command = [*ablation, "--plan", "--json", "--protocol"]
    plan = cli(*command, "tcd-ssv2-10x9").json
    assert (plan["settings"]["exemplars"], plan["settings"]["stored_frames"]) == (4, 2)
    assert plan["published"]["accuracy"] == 46.3
    assert not any("setting" in line for line in plan["departures"])
    plan = cli(*command, "tcd-ssv2-5x18", "--set", "stored_frames=3").json  # It is not varied.
    assert "The setting stored_frames is 3, not 2." in plan["departures"]
    assert plan["settings"]["stored_frames"] == 3 and plan["published"] is None

    for flags, message in [
        (["--set", "alpha=1"], "which varies it"),
        (["--method", "gist"], "Leave out --method"),
    ]:
        assert message in cli(*command, "tcd-ssv2-10x9", *flags, code=2).err
    assert (
        "The ablations: " in cli("bench", "--ablation=other", "--increment=2", "--plan", code=2).err
    )


@pytest.mark.parametrize("name", ABLATIONS)
def test_an_ablation_with_the_default_preset_varies_the_papers_method(name):
    for variant, record, *_ in Request(increment=2, ablation=name, preset="default").entrants():
        if variant.method == "essential":
            wanted = variant.name if name == "retrieval" else "cross-attention"
            assert (record.settings["statistics"], record.settings["retrieval"]) == (False, wanted)


def test_a_setting_that_an_ablation_does_not_vary_can_be_set(cli):
    entrants = Request(increment=2, ablation="scope", settings={"retrieval": "add"}).entrants()
    assert [each.record.settings.get("retrieval") for each in entrants] == [None, *["add"] * 4]
    command = "bench --plan --protocol tcd-ssv2-10x9 --ablation retrieval --set retrieval=add"
    assert "which varies it" in cli(*command.split(), code=2).err


def test_a_feature_files_views_are_recorded(cli, tmp_path):
    arrays = dict(np.load(write_split_features(tmp_path / "f.npz", list("ab"))))
    np.savez(tmp_path / "f.npz", **arrays | {"views": np.stack([arrays["features"]] * 2, 1)})
    command = ["bench", tmp_path / "f.npz", "--increment", 2, "--method", "gist", "--json"]
    (run,) = cli(*command, "--out", tmp_path, "--no-report").json["runs"]
    assert run["settings"]["views"] == cli(*command, "--plan").json["settings"]["views"] == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--backbone clip", "but those of clip have 768"),
        ("--backbone facebook/dinov2-small", "have 384"),
        ("--set frames=4", "8 frames per clip, not 4"),
        ("--set views=3", "0 augmented views, not 3"),
    ],
)
def test_a_plan_refuses_the_feature_file_that_a_run_refuses(cli, tmp_path, flags, message):
    command = ["bench", write_split_features(tmp_path / "f.npz", list("ab")), "--increment", 1]
    for mode in ["--plan"], ["--out", tmp_path]:
        assert message in cli(*command, *flags.split(), *mode, code=2).err


def test_a_backbone_without_a_spec_is_recorded_as_declared(cli, tmp_path):
    features = np.random.default_rng(0).normal(size=(8, 8, 384))
    columns = {"labels": list("aaaabbbb"), "splits": ["train", "test"] * 4}
    np.savez(tmp_path / "f.npz", features=features, **columns)
    command = ["bench", tmp_path / "f.npz", "--increment", 2, "--method", "gist", "--no-report"]
    results = cli(*command, "--backbone", "dinov2-small", "--out", tmp_path, "--json").json
    (warning,) = results["settings"]["warnings"]
    assert "(dinov2-small) and framing (squash) are declared, not verified" in warning


def test_a_plan_downloads_nothing_to_check_a_backbone(cli, tiny, tmp_path):
    spec = spec_of(tiny, "crop", 8)
    columns = {"labels": list("aa"), "splits": ["train", "test"], "spec": spec.model_dump_json()}
    np.savez(tmp_path / "f.npz", features=np.ones((2, *spec.shape)), **columns)
    command = ["bench", tmp_path / "f.npz", "--increment", 1, "--plan", "--json"]
    assert "takes a download" in cli(*command, "--backbone", "clip").json["warnings"][-1]
    assert "its framing is crop" in cli(*command, "--set", "framing=pad", code=2).err
