"""Rebuilds the table of the points that each speed loses.

    python benchmarks/speed_accuracy.py EXACT.npz OTHER.npz... [--train-only]

Each file holds the same clips, as `reelkeep extract DATA --speed SPEED` writes them. The default
method learns all groups but one (the gNN of a file's name) and is scored on that one, for each
group in turn. The reversed set adds each clip's frames in reverse, as a class of their own.
After ± stands the standard error of the loss, from its spread over the groups.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from sets import apart, learned, source_numbers

from reelkeep.data.feature_files import read_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import take_split
from reelkeep.inference.evaluate import best_labels
from reelkeep.model.registry import DEFAULT_METHOD


def with_reversed(data: FeatureSet) -> FeatureSet:
    """At every speed a frame is encoded by itself, so reversing a clip reverses its features."""
    features, views = data.features[:], data.views[:]
    return replace(
        data.select([*range(len(data))] * 2),
        features=np.concatenate([features, features[:, ::-1]]),
        views=np.concatenate([views, views[:, :, ::-1]]),
        labels=[*data.labels, *(f"{label} reversed" for label in data.labels)],
    )


def groups_of(data: FeatureSet) -> np.ndarray:
    return np.unique(source_numbers(data), return_inverse=True)[1]


def cross_validate(data: FeatureSet) -> np.ndarray:
    """100 for each clip that is classified right while its group is held out, else 0."""
    groups, points = groups_of(data), np.zeros(len(data))
    for group in np.unique(groups):
        rest, held_out = apart(data, groups == group)
        guesses = np.array(best_labels(learned(rest), held_out))
        points[groups == group] = 100 * (guesses == held_out.labels)
    return points


def loss_cell(lost: np.ndarray, groups: np.ndarray) -> str:
    deviations = np.bincount(groups, lost - lost.mean())
    error = deviations.std(ddof=1) * np.sqrt(len(deviations)) / len(lost)
    return f"{lost.mean():.2f} ± {error:.2f}"


def mean_cosine(first: FeatureSet, second: FeatureSet) -> float:
    a, b = first.features[:], second.features[:]
    return np.mean((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("exact", type=Path)
    parser.add_argument("others", type=Path, nargs="+")
    parser.add_argument("--train-only", action="store_true", help="for choosing settings")
    arguments = parser.parse_args()
    files = [read_feature_file(path) for path in (arguments.exact, *arguments.others)]
    if arguments.train_only:
        files = [take_split(data, "train") for data in files]
    exact = files[0]
    if {spec.speed for spec in exact.encoders} != {"exact"}:
        parser.error(f"{exact.source} was not extracted with --speed exact")
    for data in files:
        if data.hashes != exact.hashes or data.shape != exact.shape:
            parser.error(f"{data.source} differs from {exact.source} in its clips or its shape")

    groups = groups_of(exact)
    print(f"{len(exact)} clips in {groups.max() + 1} groups, method {DEFAULT_METHOD}\n")
    print("| file | cosine to exact | accuracy | points lost | reversed | points lost |")
    print("| --- " * 6 + "|")
    reference = None
    for data in files:
        sets = data, with_reversed(data)
        results = [cross_validate(each) for each in sets]
        reference = reference or results
        cells = [Path(data.source).stem, f"{mean_cosine(data, exact):.3f}"]
        for each, points, best in zip(sets, results, reference, strict=True):
            loss = "" if data is exact else loss_cell(best - points, groups_of(each))
            cells += [f"{points.mean():.2f}", loss]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
