"""Seconds per clip with no flags, from file to answer, beside another checkout in the same run.

    python benchmarks/default_speed.py OTHER_SRC SCRATCH DATA... [--rounds 3] [--clips 6]

OTHER_SRC is the other checkout's `src`. Each DATA is a folder or a list, whose zoom is chosen here
as a new model would choose it. With --large, copies of its clips at 1080p are timed too. Each
round gives the same clips to both, with the encoders loaded. Run it on a quiet machine.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from reelkeep.core.progress import Progress
from reelkeep.core.settings import SourceSpec
from reelkeep.data.sources import open_data
from reelkeep.encoders.zoom_choice import choose_zoom

# Times `predict` for each line of its input: a list file, and the settings beside the speed.
WORKER = """
import json, sys, time
import numpy as np
from reelkeep import Learner
last = None
for line in sys.stdin:
    clips, settings = json.loads(line)
    if settings != last:
        last, own = settings, settings | {"speed": "int8"}
        learner = Learner(backbone="xclip+vjepa2", settings=own, cache=False, progress=False)
        learner.learn({"a": [np.zeros((16, 64, 64, 3), "uint8")]})
        learner.predict([np.zeros((16, 64, 64, 3), "uint8")])
    began = time.perf_counter()
    learner.predict(clips)
    print(time.perf_counter() - began, flush=True)
"""


def started(source):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    environment = os.environ | {"PYTHONPATH": str(source)}
    return subprocess.Popen([sys.executable, "-c", WORKER], env=environment, **pipes)


def seconds(worker, clips, settings):
    print(json.dumps([str(clips), settings]), file=worker.stdin)
    return float(worker.stdout.readline())


def enlarged(clip, scratch):
    """Copy a clip at 1080p and about 30 frames a second, with grain, as a camera would give it."""
    if not (path := scratch.resolve() / clip.path.name).exists():
        grain = np.random.default_rng(0).integers(0, 6, (1200, 1920, 1), np.uint8)
        with av.open(str(clip.path)) as small, av.open(str(path), "w") as large:
            rate = small.streams.video[0].average_rate
            options = {"preset": "superfast", "b": "4M"}
            stream = large.add_stream("libx264", rate * round(30 / rate), options)
            stream.width, stream.height, number = 1920, 1080, 0
            for frame in small.decode(video=0):
                pixels = frame.to_ndarray(format="rgb24", width=1920, height=1080).clip(0, 250)
                for _ in range(round(30 / rate)):
                    noisy, number = pixels + grain[number * 37 % 120 :][:1080], number + 1
                    large.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "rgb24")))
            large.mux(stream.encode(None))
    return replace(clip, path=path)


def listed(clips, path):
    rows = [(each.path.resolve(), "a", each.start_seconds, each.end_seconds) for each in clips]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label", "start", "end"), *rows])
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--large", type=Path, action="append", default=[], metavar="DATA")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clips", type=int, default=6)
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    ours, theirs = started(Path(__file__).parents[1] / "src"), started(arguments.other)
    print("| clips | zoom | choosing | the other's | ours | speed-up (range) |")
    print("| --- " * 6 + "|")
    for path in arguments.data:
        data, began = open_data(path), time.perf_counter()
        zoom = choose_zoom(data, SourceSpec(), Progress()) or "off"
        choosing = time.perf_counter() - began
        clips = np.random.default_rng(0).choice(data.clips, arguments.clips, replace=False)
        cases = [(path.stem, clips, zoom, f"{choosing:.1f}")]
        if path in arguments.large:
            large = [enlarged(each, arguments.scratch) for each in clips]
            cases += [("at 1080p", large, each, "") for each in dict.fromkeys([zoom, "off"])]
        for name, own, setting, cost in cases:
            file = listed(own, arguments.scratch / "clips.csv")
            sides = (theirs, {}), (ours, {"zoom": setting})
            rounds = [[seconds(w, file, s) for w, s in sides] for _ in range(arguments.rounds)]
            (other, new), ratios = np.median(rounds, 0) / len(own), np.divide(*np.transpose(rounds))
            ratio = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
            print(
                f"| {name} | {setting} | {cost} | {other:.2f} | {new:.2f} | {ratio} |", flush=True
            )
    for worker in ours, theirs:
        worker.communicate()


if __name__ == "__main__":
    main()
