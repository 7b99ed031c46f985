"""results.json from real small runs."""

import json
from collections import Counter
from dataclasses import asdict
from statistics import fmean
from unittest.mock import patch

import numpy as np

from reelkeep.bench import runner
from reelkeep.bench.bench import Bench
from reelkeep.bench.diagnostics import diagnose
from reelkeep.core.progress import choose_progress
from reelkeep.data.sources import open_data, take_split
from reelkeep.engine.accuracy import accuracy_by_class
from reelkeep.engine.steps import Scorer, learn_task


def run_bench(data, out, methods, increment, seeds, **settings):
    """Run a bench into `out`, and give its results with every key that the report reads."""
    snapshots = []

    def learn(*arguments):
        snapshots.append(learn_task(*arguments))
        return snapshots[-1]

    with patch.object(runner, "learn_task", learn):
        bench = Bench(methods, increment, seeds, settings=settings, device="cpu")
        bench.run(open_data(data), out, choose_progress(False))
    results, test = read(out), take_split(open_data(data), "test")
    results["settings"] |= {"protocol": None, "ablation": None, "departures": [], "warnings": []}
    results["settings"]["metric"] = "average_incremental_accuracy"
    results["settings"]["clips"] |= {"missing": 0, "empty_segments": 0}
    for run in results["runs"]:
        own = [snapshots.pop(0) for _ in run["task_sizes"]]
        tests = [runner.of_classes(test, asdict(task)["classes"]) for task in own[-1].record.tasks]
        guesses = Scorer(own[-1], "cpu").labels(test.features)
        cells, last = Counter(zip(test.labels, guesses, strict=True)), run["accuracy_matrix"][-1]
        run |= {
            "name": run["method"],
            "test_clips": [len(clips) for clips in tests],
            "memory_by_task": [snapshot.record.memory for snapshot in own],
            "per_class": accuracy_by_class(test.labels, guesses),
            "confusions": [[*pair, count] for pair, count in cells.items()],
            "average_accuracy": np.average(last, weights=run["task_sizes"]),
            "average_accuracy_unweighted": fmean(last),
            "published": None,
            "diagnostics": diagnose(own[-1], tests, "cpu"),
        }
    return read(write(out, results))


def read(folder):
    return json.loads((folder / "results.json").read_text())


def write(folder, results):
    (folder / "results.json").write_text(json.dumps(results))
    return folder
