import json

import numpy as np
import pytest

from reelkeep.bench.metrics import backward_forgetting, step_accuracies
from reelkeep.bench.schedule import class_order, split_tasks
from support.samples import write_split_features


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
    # The first task, of 4 classes, lost 30 points, and the second, of 1 class, lost 5.
    assert backward_forgetting(matrix, [4, 1, 1]) == pytest.approx((4 * 30 + 5) / 5)
    assert backward_forgetting([[90]], [4]) == 0


def test_bench_compares_methods_over_seeds(cli, tmp_path):
    data = write_split_features(tmp_path / "f.npz", list("abcdef"))
    command = ["bench", data, "--method", "essential,finetune", "--increment", 2, "--out", tmp_path]
    command += ["--seeds", "1,2", "--set", "exemplars=3", "--set", "learning_rate=0.01"]
    table = cli(*command, "--set", "epochs=10").out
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

    cli(*command, "--set", "epochs=1")
    assert json.loads((tmp_path / "results.1.json").read_text()) == results


def test_a_class_without_test_clips_is_refused(cli, tmp_path):
    splits = ["train", "test", "train"]
    np.savez(tmp_path / "f.npz", features=np.ones((3, 2, 4)), labels=list("aab"), splits=splits)
    result = cli("bench", tmp_path / "f.npz", "--increment", 1, "--out", tmp_path, code=2)
    assert "no test clips of b" in result.err
