"""Rejection, wrong labels and timelines with the default method.

    python benchmarks/daily.py reject FEATURES.npz [--cross-validate]
    python benchmarks/daily.py small FEATURES.npz [--cross-validate] [--backbone B --set K=V]
    python benchmarks/daily.py suspects FEATURES.npz
    python benchmarks/daily.py timeline CLIPS

`reject` withholds the last four classes of each class order. `small` learns five random clips of
five random classes, 20 times, and also asks about a black clip and one of noise; the flags say what
made features that have no spec. `suspects` gives 5% of the training clips another class's label.
`timeline` learns CLIPS/train, and joins the g02 clip of each class in CLIPS/test into one
recording.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from sets import few_clips, trials

from reelkeep import Learner
from reelkeep.cli.options import parse_settings
from reelkeep.data.feature_files import read_feature_file, write_feature_file
from reelkeep.data.sources import take_split
from reelkeep.research.bench.schedule import class_order, split_tasks
from reelkeep.research.bench.tasks import of_classes

WITHHELD, CLASSES_PER_TASK, RATE = 4, 4, 25
DRAWS, SMALL, SWAPPED_SHARE = 20, 5, 0.05


def reject(path, cross_validate, scratch):
    rows, file = [], scratch / "clips.npz"
    for seed, train, test in trials(read_feature_file(path), cross_validate):
        taught, learner = class_order(train.labels, seed)[:-WITHHELD], Learner(progress=False)
        for names in split_tasks(taught, CLASSES_PER_TASK, None):
            learner.learn(of_classes(train, names), cross_validate=False)
        write_feature_file(file, test)
        answers, known = learner.predict(file, reject=True), np.isin(test.labels, taught)
        familiarity, unknown = np.array([(a.familiarity, a.unknown) for a in answers]).T
        area = np.mean(familiarity[known, None] > familiarity[~known])
        rows.append((area, 100 * unknown[known].mean(), 100 * unknown[~known].mean()))
    for name, row in zip([*range(len(rows)), "mean"], [*rows, np.mean(rows, 0)], strict=True):
        print("{}: AUROC {:.3f}; rejected {:.1f}% of known, {:.1f}% of unknown".format(name, *row))


def small(path, cross_validate, backbone, settings):
    rows, splits = [], list(trials(read_feature_file(path), cross_validate))
    noise = np.random.default_rng(0).integers(256, size=(16, 240, 320, 3), dtype=np.uint8)
    for draw in range(DRAWS):
        _, train, test = splits[draw % len(splits)]
        taught = of_classes(train, class_order(train.labels, draw)[:SMALL])
        learner = Learner(backbone=backbone, settings=settings, progress=False)
        learner.learn(few_clips(taught, SMALL, draw), cross_validate=False)
        found = learner.evaluate(test, split=test.splits[0], reject=True).rejection
        blank = [each.unknown for each in learner.predict([0 * noise, noise], reject=True)]
        rows.append((found.false_reject_rate, 100 - found.false_accept_rate, *blank))
    lost, caught, black, noisy = np.transpose(rows)
    print(f"Rejected {lost.mean():.1f}% of known (at most {lost.max():.1f} in a draw),")
    print(f"{caught.mean():.1f}% of unknown (at least {caught.min():.1f} in a draw),")
    print(f"black in {black.sum():.0f} and noise in {noisy.sum():.0f} of {DRAWS} draws.")


def suspects(path):
    rows, train = [], take_split(read_feature_file(path), "train")
    # Of copies, one is enough: `learn` refuses those whose labels differ.
    train = train.select(sorted(np.unique(train.hashes, return_index=True)[1]))
    for draw in range(DRAWS):
        random, labels = np.random.default_rng(draw), list(train.labels)
        swapped = random.choice(len(train), round(SWAPPED_SHARE * len(train)), replace=False)
        for row in swapped:
            labels[row] = str(random.choice(sorted(set(train.labels) - {labels[row]})))
        named = Learner(progress=False).learn(replace(train, labels=labels)).suspects
        found = len({each.input for each in named} & {train.ids[row] for row in swapped})
        rows.append((100 * found / len(swapped), 100 * found / max(len(named), 1)))
    for name, own in zip(("recall", "precision"), np.transpose(rows), strict=True):
        print(f"The suspects' {name} is {own.mean():.1f}% (at least {own.min():.1f} in a draw).")
    clean = Learner(progress=False).learn(train).suspects
    print(f"With the true labels, {len(clean)} of {len(train)} clips are suspects.")


def join(paths, out, rate=RATE):
    """At the first clip's size. Returns the class of each frame."""
    labels = []
    with av.open(str(paths[0])) as first:
        size = {"width": first.streams.video[0].width, "height": first.streams.video[0].height}
    with av.open(str(out), "w") as recording:
        stream = recording.add_stream("libx264", rate, **size)
        stream.options = {"crf": "18", "preset": "veryfast"}
        for path in paths:
            with av.open(str(path)) as clip:
                for frame in clip.decode(video=0):
                    pixels = frame.to_ndarray(format="rgb24", **size)
                    recording.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
                    labels.append(path.parent.name)
        recording.mux(stream.encode(None))
    return np.array(labels)


def timeline(folder, scratch):
    learner = Learner(backbone="siglip")
    learner.learn(folder)
    truth = join(sorted(folder.glob("test/*/*_g02_*")), scratch / "recording.mp4")
    result = learner.timeline(scratch / "recording.mp4")
    ends = [part.end for part in result.segments[:-1]]
    places = np.searchsorted(ends, (np.arange(len(truth)) + 0.5) / RATE)
    labels = np.array([part.label for part in result.segments])[places]
    print(
        f"{result.duration:.0f} s, window {result.window} s, {len(result.segments)} segments: "
        f"{np.mean(labels == truth):.1%} right, {np.mean(labels == 'unknown'):.1%} unknown"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["reject", "small", "suspects", "timeline"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cross-validate", action="store_true", help="use training clips only")
    parser.add_argument("--backbone")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "reject":
            reject(arguments.data, arguments.cross_validate, Path(scratch))
        elif arguments.what == "small":
            settings = parse_settings(arguments.set)
            small(arguments.data, arguments.cross_validate, arguments.backbone, settings)
        elif arguments.what == "suspects":
            suspects(arguments.data)
        else:
            timeline(arguments.data, Path(scratch))
