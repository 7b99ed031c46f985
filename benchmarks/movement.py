"""Rebuilds the table of backbones on classes that differ by movement.

    python benchmarks/movement.py DATA KEEP [--sets NAME...] [--backbones NAME...] [--speed SPEED]

DATA holds the sets' videos, and KEEP gets a feature file for each set and backbone, which later
runs reuse. Each cell is the default method's accuracy on the test split, then over five folds of
all clips, and then the calibration error over those folds. A fold is the number of a clip's source
(the gNN of its name) modulo 5, or in a list of time ranges its recording's place by name modulo 5.
With --train-only, which is for choosing settings, only folds of the training clips are scored.
"""

import argparse
import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from accuracy import calibration_error

from reelkeep.bench.request import resolved
from reelkeep.core.progress import Progress
from reelkeep.data.feature_files.archive import read_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import take_split
from reelkeep.engine.configure import new_record
from reelkeep.engine.learn import learn_task
from reelkeep.engine.predict import Scorer
from reelkeep.features.resolve import Asked
from reelkeep.methods.registry import DEFAULT_METHOD
from reelkeep.storage.snapshot import Snapshot

FOLDS = 5
SETS = {
    "handwash12": "handwash12/*/*/*.mp4",
    "depth20-first": "depth20/*/*/*_e01.mp4",
    "ceiling9": "ceiling9/segments.csv",
    "ucf16": "ucf16/*/*/*.*",
}


def clip_list(data: Path, name: str, keep: Path) -> Path:
    if SETS[name].endswith(".csv"):
        return data / SETS[name]
    rows = [(path.resolve(), path.parts[-2], path.parts[-3]) for path in data.glob(SETS[name])]
    with (keep / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label", "split"), *sorted(rows)])
    return Path(file.name)


def features(arguments: argparse.Namespace, name: str, backbone: str) -> FeatureSet:
    chosen = [name, backbone, arguments.speed, *arguments.set]
    kept = arguments.keep / f"{'_'.join(chosen).replace('/', '-')}.npz"
    if not kept.exists():
        options = ["--backbone", backbone, "--speed", arguments.speed, "--out", kept]
        options += [f"--set={assignment}" for assignment in arguments.set]
        clips = clip_list(arguments.data, name, arguments.keep)
        command = [sys.executable, "-m", "reelkeep", "extract", clips, *options]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return read_feature_file(kept)


def folds_of(data: FeatureSet) -> np.ndarray:
    sources = [re.search(r"_[gG]_?(\d+)", Path(name).name) for name in data.ids]
    if all(sources):
        return np.array([int(source[1]) for source in sources]) % FOLDS
    recordings = [name.partition(".mp4")[0] for name in data.ids]
    return np.unique(recordings, return_inverse=True)[1] % FOLDS


def scores(train: FeatureSet, test: FeatureSet, names: list[str]) -> np.ndarray:
    """Return probabilities (clips, names). A class without training clips gets 0."""
    record = resolved(new_record(DEFAULT_METHOD, "default", {}, 0), Asked(), train)
    scorer = Scorer(learn_task(Snapshot(record), train, "cpu", Progress()), "cpu")
    table = np.zeros((len(test), len(names)))
    table[:, [names.index(name) for name in scorer.names]] = list(scorer.scores(test))
    return table


def cell(data: FeatureSet, train_only: bool) -> str:
    names, train = sorted(set(data.labels)), take_split(data, "train")
    folded = train if train_only else data
    folds, held_out = folds_of(folded), np.zeros((len(folded), len(names)))
    for fold in np.unique(folds):
        rest, own = (np.flatnonzero(mask).tolist() for mask in (folds != fold, folds == fold))
        held_out[own] = scores(folded.select(rest), folded.select(own), names)
    truth = np.searchsorted(names, folded.labels)
    figures = [100 * np.mean(held_out.argmax(1) == truth), calibration_error(held_out, truth)]
    if not train_only:
        test = take_split(data, "test")
        right = scores(train, test, names).argmax(1) == np.searchsorted(names, test.labels)
        figures.insert(0, 100 * right.mean())
    return " / ".join(f"{figure:.1f}" for figure in figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("keep", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--backbones", nargs="+", default=["xclip", "vjepa2", "xclip+vjepa2"])
    parser.add_argument("--speed", default="int8")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--train-only", action="store_true", help="for choosing settings")
    arguments = parser.parse_args()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    print(f"| `--backbone` | {' | '.join(arguments.sets)} |")
    print("| --- " * (1 + len(arguments.sets)) + "|")
    for backbone in arguments.backbones:
        sets = (features(arguments, name, backbone) for name in arguments.sets)
        cells = [cell(data, arguments.train_only) for data in sets]
        print(f"| `{backbone}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
