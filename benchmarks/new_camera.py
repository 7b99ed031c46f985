"""Timelines at a sink that the model was not taught at, with no flags and with each remedy.

    python benchmarks/new_camera.py HANDWASH12 SCRATCH [--taught 1] [--sinks 2 4]

The model learns one set-up. For each other one, a recording joins the middle four seconds of one
clip of every step, and `calibrate` gets another clip of every step.
"""

import argparse
import re
from pathlib import Path

import av
import numpy as np

from reelkeep import Learner

RATE, STEP_SECONDS = 10, 4


def clips_at(folder, sink):
    """Return each step's clips at one set-up."""
    steps = {}
    for path in sorted(folder.glob("*/*/*.mp4")):
        if int(re.search(r"_G_?(\d+)", path.name)[1]) == sink:
            steps.setdefault(path.parent.name, []).append(path)
    return steps


def labelled_recording(steps, out):
    """Write the recording, with the steps in a random order, and return its list file."""
    names, count = np.random.default_rng(0).permutation(sorted(steps)), STEP_SECONDS * RATE
    with av.open(str(out), "w") as recording:
        stream = recording.add_stream("libx264", RATE, {"crf": "18"})
        for name in names:
            with av.open(str(steps[name][0])) as clip:
                frames = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]
            if name == names[0]:
                stream.height, stream.width = frames[0].shape[:2]
            for frame in frames[(len(frames) - count) // 2 :][:count]:
                recording.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        recording.mux(stream.encode(None))
    edges = STEP_SECONDS * np.arange(len(names) + 1)
    rows = (f"{out.name},{name},{edges[n]},{edges[n + 1]}\n" for n, name in enumerate(names))
    out.with_suffix(".csv").write_text("path,label,start,end\n" + "".join(rows))
    return out.with_suffix(".csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--taught", type=int, default=1)
    parser.add_argument("--sinks", type=int, nargs="+", default=[2, 4])
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    learner = Learner(progress=False)
    learner.learn(clips_at(arguments.data, arguments.taught), cross_validate=False)
    flags = {
        "none": {},
        "`--no-reject`": {"reject": False},
        "`--reject`": {"reject": True},
        "`--camera`": {"camera": "new"},
        "`--window` of the median clip": {"window": learner.clip_seconds},
    }
    print("| sink | flags | time right | unknown | steps found |\n" + "| --- " * 5 + "|")
    for sink in arguments.sinks:
        steps = clips_at(arguments.data, sink)
        labels = labelled_recording(steps, arguments.scratch / f"sink{sink}.mp4")
        learner.calibrate([paths[1] for paths in steps.values()], "new")
        for name, options in flags.items():
            result = learner.evaluate_timeline(labels, **options)
            found = sum(each.found for each in result.classes.values())
            figures = f"{result.time_accuracy:.0f} | {result.unknown:.0f} | {found} of {len(steps)}"
            print(f"| {sink} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
