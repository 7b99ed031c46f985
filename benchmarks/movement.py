"""Rebuilds the tables of backbones on classes that differ by movement.

    python benchmarks/movement.py DATA KEEP [--sets NAME...] [--backbones NAME...] [--speed SPEED]

DATA holds the sets' videos, and KEEP gets a feature file for each set and backbone, which later
runs reuse by its name: empty KEEP after changing an encoder.

A cell of the first table is the default method's accuracy on the test split, and then over five
folds of all clips. A fold is the number of a clip's source modulo 5. The second table has the
calibration error over those folds, and the third counts the test clips whose label changes when
the classes are learned in four tasks instead of at once.
With --train-only, which is for choosing settings, only folds of the training clips are scored.
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
from accuracy import calibration_error
from sets import apart, learned, source_numbers

from reelkeep import read_frames
from reelkeep.data.feature_files import read_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import take_split
from reelkeep.inference.evaluate import best_labels

FOLDS, TASKS = 5, 4
REVERSED_FRAMES = 32  # Twice as many as any encoder samples, so that the copies stay small.
SETS = {
    "hall8-first": "hall8-first.csv",
    "handwash12": "handwash12/*/*/*.mp4",
    "depth20-first": "depth20/*/*/*_e01.mp4",
    "ceiling9": "ceiling9/segments.csv",
    "ucf16": "ucf16/*/*/*.*",
    "depth20": "depth20/*/*/*.mp4",
    "ucf16-reversed": "ucf16/*/*/*.*",
}


def clip_list(data: Path, name: str, keep: Path) -> Path:
    if SETS[name].endswith(".csv"):
        return data / SETS[name]
    rows = [(path.resolve(), path.parts[-2], path.parts[-3]) for path in data.glob(SETS[name])]
    if name.endswith("-reversed"):
        rows += [(backwards(path, keep), f"{label} reversed", split) for path, label, split in rows]
    with (keep / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label", "split"), *sorted(rows)])
    return Path(file.name)


def backwards(path: Path, keep: Path) -> Path:
    """Write evenly spaced frames in reverse. It is lossless, or artefacts would tell the class."""
    copy = keep.resolve() / "reversed" / f"{path.stem}.mkv"
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        frames = read_frames(path, REVERSED_FRAMES)[::-1]
        with av.open(str(unfinished := copy.with_suffix(".part")), "w", "matroska") as video:
            stream = video.add_stream("libx264rgb", 8, {"qp": "0", "preset": "ultrafast"})
            stream.pix_fmt, stream.height, stream.width = "rgb24", *frames.shape[1:3]
            for frame in frames:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            video.mux(stream.encode(None))
        unfinished.rename(copy)
    return copy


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


def over_folds(data: FeatureSet) -> tuple[float, float]:
    """Return the accuracy and the calibration error. A class without training clips scores 0."""
    names, folds = sorted(set(data.labels)), source_numbers(data) % FOLDS
    scores = np.zeros((len(data), len(names)))
    for fold in np.unique(folds):
        rest, own = apart(data, folds == fold)
        model = learned(rest)
        columns = [names.index(name) for name in model.names]
        scores[np.ix_(folds == fold, columns)] = model.scores(own.features)
    truth = np.searchsorted(names, data.labels)
    return 100 * np.mean(scores.argmax(1) == truth), calibration_error(scores, truth)


def cells(data: FeatureSet, train_only: bool) -> list[str]:
    """Return this set's cell of each table."""
    train = take_split(data, "train")
    accuracy, error = over_folds(train if train_only else data)
    if train_only:
        return [f"{accuracy:.1f}", f"{error:.1f}"]
    test, task = take_split(data, "test"), np.unique(train.labels, return_inverse=True)[1] % TASKS
    at_once = np.array(best_labels(learned(train), test))
    in_tasks = learned(*(apart(train, task == number)[1] for number in np.unique(task)))
    changed = np.sum(at_once != best_labels(in_tasks, test))
    return [
        f"{100 * np.mean(at_once == test.labels):.1f} / {accuracy:.1f}",
        f"{error:.1f}",
        f"{changed} of {len(test)}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("keep", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS)[:5])
    parser.add_argument("--backbones", nargs="+", default=["xclip", "vjepa2", "xclip+vjepa2"])
    parser.add_argument("--speed", default="int8")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--train-only", action="store_true", help="for choosing settings")
    arguments = parser.parse_args()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    rows = {
        backbone: [
            cells(features(arguments, name, backbone), arguments.train_only)
            for name in arguments.sets
        ]
        for backbone in arguments.backbones
    }
    titles = ["accuracy", "calibration error", "labels changed by learning in tasks"]
    for number, title in enumerate(titles[: 2 if arguments.train_only else None]):
        print(f"| {title} | {' | '.join(arguments.sets)} |")
        print("| --- " * (1 + len(arguments.sets)) + "|")
        for backbone, row in rows.items():
            print(f"| `{backbone}` | {' | '.join(own[number] for own in row)} |")
        print()


if __name__ == "__main__":
    main()
