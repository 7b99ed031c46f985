"""Rebuilds the accuracy tables of docs/research/results.md.

    python benchmarks/accuracy.py FEATURES TABLE... [--cross-validate] [--keep DIR]

FEATURES is the folder of ucf16.npz. With --keep, each finished run is stored in
DIR and not repeated, so several processes can share the work.
"""

import argparse
import hashlib
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from sets import CLASSES_PER_TASK, SEEDS, few_clips, load_set, trials

from reelkeep.core.text import byte_size
from reelkeep.encoders.resolve import Asked
from reelkeep.inference.evaluate import accuracy, best_labels
from reelkeep.model.configure import new_record
from reelkeep.model.model import Model
from reelkeep.research.bench.request import resolved
from reelkeep.research.bench.schedule import class_order, split_tasks
from reelkeep.research.bench.tasks import of_classes
from reelkeep.research.methods.diagnostics import Retrieves

TEN_BY_ONE = {"exemplars": 10, "stored_frames": 1}


@dataclass(frozen=True)
class Row:
    name: str
    method: str
    preset: str = "default"
    settings: dict = field(default_factory=dict)
    sets: tuple[str, ...] = ("ucf16",)
    clips: int | None = None  # Training clips a class; None for all.


# The hybrid's run gives `essential` too, as its accuracy with the statistics off.
METHODS = "gist", "essential+gist", "replay", "icarl", "bic", "ucir", "finetune", "joint"
TABLES = {
    "methods": [Row(method, method) for method in METHODS],
    "compact": [Row("essential, compact", "essential", "compact")],
    "few-clips": [Row(method, method, clips=2) for method in METHODS[:2]],
    "presets": [
        Row(f"{method}, {preset}", method, preset, TEN_BY_ONE)
        for method, preset in [
            ("essential", "authors"),
            ("replay", "authors"),
            ("essential", "paper"),
        ]
    ]
    + [Row("essential, unclipped", "essential", "paper", TEN_BY_ONE | {"gradient_norm": 0})],
}


def calibration_error(scores, truth, bins=15):
    """Expected calibration error of the top label, in percent."""
    confidence, right = scores.max(1), scores.argmax(1) == truth
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return 100 * np.abs(np.bincount(which, confidence - right)).sum() / len(truth)


def measure(record, train, test, increment, device):
    tasks = split_tasks(class_order(train.labels, record.seed), increment, None)
    model, began = Model.of(record, device=device), time.process_time()
    for names in tasks:
        model = model.with_task(of_classes(train, names))
    result = {"cpu seconds": time.process_time() - began, **model.record.memory}

    truth = np.searchsorted(model.names, test.labels)
    scores = np.concatenate([own for _, own in model.scored_chunks(test)])
    result["accuracy"] = 100 * np.mean(scores.argmax(1) == truth)
    result["calibration error"] = calibration_error(scores, truth)
    if record.settings.get("statistics"):
        # The statistics play no part in training, so this is the run with statistics=false.
        alone = model.changed(settings=record.settings | {"statistics": False})
        result["statistics off"] = accuracy(test.labels, best_labels(alone, test))
    method = getattr(model.classifier, "method", None)
    for number, names in enumerate(tasks if isinstance(method, Retrieves) else []):
        unseen = of_classes(test, names)
        labels = np.array([model.record.names.index(label) for label in unseen.labels])
        probe = method.probe_retrieval(number, unseen.features, labels, record.seed)
        if probe and probe.retrieved.shape == probe.dense.shape:
            for kind in "retrieved", "upsampled":
                distance = np.linalg.norm(getattr(probe, kind) - probe.dense, axis=-1).mean()
                result[kind] = result.get(kind, 0) + float(distance) / len(tasks)
    return result


def runs_of(row, set_name, arguments):
    """The row's runs on one set. One that another process has begun is left to it."""
    for seed, train, test in trials(
        load_set(arguments.features, set_name), arguments.cross_validate
    ):
        record = resolved(new_record(row.method, row.preset, row.settings, seed), Asked(), train)
        train = few_clips(train, row.clips, seed) if row.clips else train
        identity = [
            row.method,
            record.settings,
            seed,
            set_name,
            row.clips,
            arguments.cross_validate,
        ]
        name = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
        if not arguments.keep:
            yield measure(record, train, test, CLASSES_PER_TASK[set_name], arguments.device)
            continue
        file = arguments.keep / f"{name}.json"
        if not file.exists():
            file.touch()
            try:
                file.write_text(
                    json.dumps(
                        measure(record, train, test, CLASSES_PER_TASK[set_name], arguments.device)
                    )
                )
            except BaseException:
                file.unlink()
                raise
        if text := file.read_text():
            yield json.loads(text)


def cell(key, values):
    if key in ("total", "paper"):
        return byte_size(fmean(values))
    spread = f" ± {stdev(values):.1f}" if key in ("accuracy", "statistics off") else ""
    return f"{fmean(values):.{2 if key in ('retrieved', 'upsampled') else 1}f}{spread}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", type=Path)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--cross-validate", action="store_true", help="use training clips only")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    keys = ["accuracy", "statistics off", "calibration error", "total", "paper"]
    keys += ["retrieved", "upsampled", "cpu seconds"]
    for table in arguments.tables:
        print(f"\n| {table} | set | {' | '.join(keys)} |\n{'| --- ' * (len(keys) + 2)}|")
        for row in TABLES[table]:
            for set_name in row.sets:
                runs = list(runs_of(row, set_name, arguments))
                done = len(runs) == len(SEEDS)
                cells = (
                    cell(k, [run[k] for run in runs]) if done and k in runs[0] else "" for k in keys
                )
                print(f"| {row.name} | {set_name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
