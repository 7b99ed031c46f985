"""Rejection and timelines with the default method.

    python benchmarks/daily.py reject FEATURES.npz [--cross-validate]
    python benchmarks/daily.py timeline CLIPS

`reject` withholds the last four classes of each class order. `timeline` learns CLIPS/train, and
joins the g02 clip of each class in CLIPS/test into one recording.
"""

import argparse
import tempfile
from pathlib import Path

import av
import numpy as np
from sets import trials

from reelkeep import Learner
from reelkeep.bench.runner.tasks import of_classes
from reelkeep.bench.schedule import class_order, split_tasks
from reelkeep.data.feature_files.archive import read_feature_file, write_feature_file

WITHHELD, CLASSES_PER_TASK, RATE = 4, 4, 25


def reject(path, cross_validate, scratch):
    rows, file = [], scratch / "clips.npz"
    for seed, train, test in trials(read_feature_file(path), cross_validate):
        taught, learner = class_order(train.labels, seed)[:-WITHHELD], Learner(progress=False)
        for names in split_tasks(taught, CLASSES_PER_TASK, None):
            write_feature_file(file, of_classes(train, names))
            learner.learn(file)
        write_feature_file(file, test)
        answers, known = learner.predict(file, reject=True), np.isin(test.labels, taught)
        familiarity, unknown = np.array([(a.familiarity, a.unknown) for a in answers]).T
        area = np.mean(familiarity[known, None] > familiarity[~known])
        rows.append((area, 100 * unknown[known].mean(), 100 * unknown[~known].mean()))
    for name, row in zip([*range(len(rows)), "mean"], [*rows, np.mean(rows, 0)], strict=True):
        print("{}: AUROC {:.3f}; rejected {:.1f}% of known, {:.1f}% of unknown".format(name, *row))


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
    learner = Learner()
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
    parser.add_argument("what", choices=["reject", "timeline"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cross-validate", action="store_true", help="use training clips only")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "reject":
            reject(arguments.data, arguments.cross_validate, Path(scratch))
        else:
            timeline(arguments.data, Path(scratch))
