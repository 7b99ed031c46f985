"""Rejection and calibration on sources that the model was not taught with.

    python benchmarks/unseen.py reject FEATURES.npz... [--train-only]
    python benchmarks/unseen.py calibrate FEATURES.npz... [--train-only]

The files are those that `movement.py` keeps. Each fold of sources is held out in turn.

`reject` withholds each third of the classes in turn. The first two columns
pool the folds' familiarities, and set the threshold where 10% of the taught clips fall. The others
are what `--reject-rate 10` does, if the sources are given as groups and if they are not.

`calibrate` teaches one source or all the others, and calibrates to half of the held-out one's
clips: as they are, or repeated so that 90% or all are of one class. It scores the other half.
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from sets import apart, source_numbers

from reelkeep import Learner
from reelkeep.data.feature_files import read_feature_file, write_feature_file
from reelkeep.data.sources import take_split
from reelkeep.model.gist import ClassStatistics

FOLDS, RATE, IDLE_CLASSES = 5, 10, 3


def remember_whitening():
    """Every new predictor whitens again, which would be most of the time here."""
    compute, known = ClassStatistics.whitening, {}

    def whitening(statistics, shrinkage):
        if (key := statistics.scatter[0].tobytes()) not in known:
            if len(known) > 8:
                known.clear()
            known[key] = compute(statistics, shrinkage)
        return known[key]

    ClassStatistics.whitening = whitening


def taught(data, **options):
    learner = Learner(progress=False)
    learner.learn(replace(data, splits=[""] * len(data)), cross_validate=False, **options)
    return learner


def as_file(data, scratch):
    write_feature_file(path := scratch / "clips.npz", data)
    return path


def reject(data, scratch):
    sources, names, rows = source_numbers(data), sorted(set(data.labels)), []
    grouped = replace(data, given_groups=tuple(map(str, sources)))
    plain = replace(data, given_groups=(), places=())
    for third in range(3):
        withheld, found = np.random.default_rng(0).permutation(names)[third::3], []
        for fold in np.unique(sources % FOLDS):
            held = sources % FOLDS == fold
            left_out, own = held | np.isin(data.labels, withheld), apart(data, held)[1]
            learners = [taught(apart(each, left_out)[0]) for each in (grouped, plain)]
            learners.append(taught(apart(plain, left_out)[0], keep_features=False))
            file = as_file(own, scratch)
            answers = [each.predict(file, reject=True, reject_rate=RATE) for each in learners]
            for label, one, other, sums in zip(own.labels, *answers, strict=True):
                taught_class = label in learners[0].classes
                found.append(
                    (taught_class, sums.familiarity, one.familiarity, one.unknown, other.unknown)
                )
        found = np.array(found)
        known, new = found[found[:, 0] == 1, 1:], found[found[:, 0] == 0, 1:]
        areas = (known[:, None, :2] > new[:, :2]).mean((0, 1))
        caught = (new[:, :2] < np.percentile(known[:, :2], RATE, 0)).mean(0)
        rates = known[:, 2:].mean(0), new[:, 2:].mean(0)
        rows.append([np.transpose([areas, caught]), np.transpose(rates)])
    pairs = 100 * np.mean(rows, 0).reshape(-1, 2)
    return " | ".join("{:.0f}, {:.0f}".format(*pair) for pair in pairs)


def calibrate(data, scratch):
    folds, cells = source_numbers(data) % FOLDS, []
    present, sizes = np.unique(folds, return_counts=True)
    for alone in True, False:
        rows = []
        for fold in present:
            others = present != fold
            source = present[others][sizes[others].argmax()]
            learner = taught(apart(data, folds == source if alone else folds != fold)[1])
            own = apart(data, folds == fold)[1]
            scored, footage = apart(own, np.argsort(np.argsort(own.labels, stable=True)) % 2 == 0)
            rows.append([figures(learner, scored, mixes(footage, n), scratch) for n in range(4)])
        cells.append(
            " | ".join("{:.0f}, {:.0f}".format(*each) for each in np.average(rows, 0, sizes))
        )
    return " | ".join(cells)


def mixes(footage, kind):
    """Return no footage, that as it is, or some with 90% or all of its clips of one class."""
    if kind < 2:
        return [footage if kind else None]
    labels, rest = np.array(footage.labels), list(range(len(footage))) * (kind == 2)
    names = np.random.default_rng(0).permutation(np.unique(labels))[:IDLE_CLASSES]
    idle = (np.resize(np.flatnonzero(labels == name), max(9 * len(rest), 20)) for name in names)
    return [footage.select([*rows, *rest]) for rows in idle]


def figures(learner, scored, footages, scratch):
    """Return the accuracy without rejection, and the percentage of the clips that is unknown."""
    rows = []
    for footage in footages:
        camera = footage and learner.calibrate(as_file(footage, scratch), "new").camera
        answers = learner.predict(as_file(scored, scratch), reject=True, camera=camera)
        right = np.equal([each.top[0].label for each in answers], scored.labels)
        rows.append((right.mean(), np.mean([each.unknown for each in answers])))
    return 100 * np.mean(rows, 0)


HEADERS = {
    reject: [
        "mean features: AUROC %, caught",
        "with gist's likeness",
        "with groups: lost, caught",
        "without groups",
    ],
    calibrate: [
        f"{sources}: {mix}"
        for sources in ("one taught", "the others taught")
        for mix in ("not calibrated", "mixed", "90% idle", "all idle")
    ],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["reject", "calibrate"])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--train-only", action="store_true", help="for choosing settings")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    remember_whitening()
    run = {"reject": reject, "calibrate": calibrate}[arguments.what]
    print(f"| set | {' | '.join(HEADERS[run])} |\n" + "| --- " * (1 + len(HEADERS[run])) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for path in arguments.files:
            data = read_feature_file(path)
            data = take_split(data, "train") if arguments.train_only else data
            print(f"| {path.stem} | {run(data, Path(scratch))} |", flush=True)


if __name__ == "__main__":
    main()
