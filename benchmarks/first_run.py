"""Time and peak memory of the first `learn`, which converts its encoders, and of the second.

    python benchmarks/first_run.py CLIPS [--backbone xclip+vjepa2] [--speed int8]

CLIPS has a folder of videos for each class. The first two videos of the first two classes are
learned, so that nearly all of the cost is that of starting. The weights must be on disk already.
Each run is one process on the CPU. The first starts with an empty cache, and the second finds the
converted encoders there, but no features. It runs on Linux and macOS.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLASSES = CLIPS_PER_CLASS = 2
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def copy_a_few(source: Path, target: Path) -> None:
    for folder in sorted(filter(Path.is_dir, source.iterdir()))[:CLASSES]:
        (target / folder.name).mkdir(parents=True)
        for video in sorted(folder.iterdir())[:CLIPS_PER_CLASS]:
            shutil.copy(video, target / folder.name)


def measure(arguments: list[str | Path], cache: Path) -> str:
    environment = os.environ | {"REELKEEP_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
    began = time.perf_counter()
    command = [sys.executable, "-m", "reelkeep", *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The run failed.")
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * RSS_UNIT / 1e9
    return f"{wall:.1f} s of wall time, {cpu:.1f} s of CPU time, {peak:.2f} GB at the peak"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("--backbone", default="xclip+vjepa2")
    parser.add_argument("--speed", default="int8")
    given = parser.parse_args()
    flags = ["--backbone", given.backbone, "--speed", given.speed, "--device", "cpu", "--no-cache"]
    with tempfile.TemporaryDirectory() as scratch:
        copy_a_few(given.clips, clips := Path(scratch, "clips"))
        for run in "first", "second":
            figures = measure(["learn", Path(scratch, run), clips, *flags], Path(scratch, "cache"))
            print(f"{run} run: {figures}", flush=True)
