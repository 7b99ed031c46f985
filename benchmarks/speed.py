"""From files to features with the default backbone, beside a plain script, on a quiet machine.

    python benchmarks/speed.py CLIPS

CLIPS is a folder with at least 200 videos, at any depth. Each round gives a few new clips to every
contestant, in a random order, with the backbones loaded. The figures are medians of the rounds.
"""

import argparse
import os
import random
import re
import select
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import av
import torch
from small_frames import write_small_siglip
from transformers import AutoImageProcessor, SiglipVisionModel

from reelkeep.core.settings import FeatureSettings, SourceSpec
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.encoders.hub import find_checkpoint
from reelkeep.encoders.source import FeatureSource

FRAMES, FEW, MANY = 8, 20, 200
# The command, which stays alive after it so that its peak can be read.
LINGERING = """
import atexit, sys, time
from reelkeep.cli.main import main
atexit.register(lambda: sys.stdout.flush() or time.sleep(60))
main()
"""


def plain_script():
    folder = find_checkpoint("siglip").folder
    processor = AutoImageProcessor.from_pretrained(folder)
    model = SiglipVisionModel.from_pretrained(folder, dtype=torch.float32).eval()

    @torch.inference_mode()
    def run(paths):
        for path in paths:
            with av.open(str(path)) as video:
                frames = list(video.decode(video=0))
            wanted = (frames[int((i + 0.5) / FRAMES * len(frames))] for i in range(FRAMES))
            model(**processor([frame.to_image() for frame in wanted], return_tensors="pt"))

    return run


def reelkeep_at(speed, backbone="siglip", use_cache=True):
    spec = SourceSpec(settings=FeatureSettings(speed=speed), backbone=backbone)
    source = FeatureSource(spec, device="cpu", use_cache=use_cache).for_video

    def run(paths):
        clips = source.identify(ClipSet("", tuple(map(Clip, paths))))
        source.features(clips, augment=False, skip_bad=False)

    return run


def seconds(run, *given):
    began = time.perf_counter()
    run(*given)
    return time.perf_counter() - began


def side_by_side(videos, rounds, clips, scratch):
    contestants = {"plain": plain_script()} | {s: reelkeep_at(s) for s in ("exact", "int8", "fast")}
    write_small_siglip(scratch / "small")
    contestants["int8, 160 pixels"] = reelkeep_at("int8", str(scratch / "small"))
    for run in contestants.values():
        run(videos[-1:])
    taken = {name: [] for name in contestants}
    again = {name: [] for name in contestants if name != "plain"}
    for number in range(rounds):
        paths = videos[number * clips :][:clips]
        for name in random.sample(list(contestants), len(contestants)):
            taken[name].append(seconds(contestants[name], paths))
        for name, ratios in again.items():
            ratios.append(taken[name][-1] / seconds(contestants[name], paths))
    print("| | seconds a clip | times the plain script (range) | second run, times the first |")
    for name, own in taken.items():
        ratios = [plain / ours for plain, ours in zip(taken["plain"], own, strict=True)]
        times = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        second = f"{median(again[name]):.0f}" if name in again else ""
        print(f"| {name} | {median(own) / clips:.2f} | {times} | {second} |", flush=True)


def growth(videos, scratch):
    """Whole commands. The peak is followed within one, since runs differ by more than it grows."""
    for count in FEW, MANY:
        listing = scratch / "clips.txt"
        listing.write_text("".join(f"{path.absolute()}\n" for path in videos[:count]))
        shutil.rmtree(scratch / "features")
        command = ["extract", listing, "--out", scratch / "f.npz", "--speed", "fast"]
        began, peaks = time.perf_counter(), {}
        run = subprocess.Popen([sys.executable, "-c", LINGERING, *command], stdout=subprocess.PIPE)
        while not select.select([run.stdout], [], [], 0.2)[0]:
            peaks[len(list(scratch.glob("features/*/*.f32")))] = peak_mib(run.pid)
        taken, last = time.perf_counter() - began, peak_mib(run.pid)
        run.kill()
        assert run.communicate()[0].startswith(f"Wrote {count} clips".encode())
        print(f"{count} clips: {taken:.1f} s")
    early, size = min(done for done in peaks if done >= FEW), FRAMES * 768 * 4 / 2**20
    for done, peak in (early, peaks[early]), (MANY, last):
        print(f"after {done} clips: {peak:.1f} MiB at most, {done * size:.1f} of features")


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 2**10


def shuffled_videos(folder):
    videos = sorted(path for path in folder.rglob("*") if path.suffix in (".avi", ".mp4"))
    random.seed(0)
    random.shuffle(videos)
    return videos


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--clips-a-round", type=int, default=4)
    arguments = parser.parse_args()
    videos = shuffled_videos(arguments.clips)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REELKEEP_CACHE"] = scratch
        side_by_side(videos, arguments.rounds, arguments.clips_a_round, Path(scratch))
        growth(videos, Path(scratch))


if __name__ == "__main__":
    main()
