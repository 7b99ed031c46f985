"""From files to features with the video encoders, beside plain scripts, on a quiet machine.

    python benchmarks/movement_speed.py CLIPS

CLIPS is a folder of videos, at any depth. Each round gives a few new clips to every contestant, in
a random order, with the backbones loaded. The figures are medians of the rounds.
"""

import argparse
import random
from pathlib import Path
from statistics import median

import av
import numpy as np
import torch
from speed import plain_script, reelkeep_at, seconds, shuffled_videos
from transformers import VJEPA2ForVideoClassification

from reelkeep.core.settings import FeatureSettings
from reelkeep.encoders.describe import describe
from reelkeep.encoders.hub import checkpoint_of


def plain_vjepa2():
    """Run transformers in float32 at reelkeep's default size, which encodes every patch."""
    spec = describe("vjepa2", FeatureSettings())
    setup, folder = spec.preprocessing, checkpoint_of(spec).folder
    options = {"crop_size": setup.size, "dtype": torch.float32}
    model = VJEPA2ForVideoClassification.from_pretrained(folder, **options).eval()

    @torch.inference_mode()
    def run(paths):
        for path in paths:
            with av.open(str(path)) as video:
                frames = list(video.decode(video=0))
            places = ((np.arange(spec.frames) + 0.5) / spec.frames * len(frames)).astype(int)
            clip = np.stack([frames[at].to_image().resize((setup.size,) * 2) for at in places])
            pixels = torch.tensor((clip / 255 - setup.mean) / setup.std, dtype=torch.float32)
            model(pixels.permute(0, 3, 1, 2)[None])

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--clips-per-round", type=int, default=4)
    arguments = parser.parse_args()
    videos, count = shuffled_videos(arguments.clips), arguments.clips_per_round
    contestants = {"plain SigLIP": plain_script(), "plain V-JEPA 2": plain_vjepa2()}
    for speed in "exact", "int8":
        for backbone in "siglip", "xclip", "vjepa2", "xclip+vjepa2":
            contestants[f"`{backbone}`, `{speed}`"] = reelkeep_at(speed, backbone, use_cache=False)
    for run in contestants.values():
        run(videos[-1:])
    taken = {name: [] for name in contestants}
    for number in range(arguments.rounds):
        for name in random.sample(list(contestants), len(contestants)):
            # The plain V-JEPA 2 script is so slow that it gets only the round's first clip.
            paths = videos[number * count :][: 1 if name == "plain V-JEPA 2" else count]
            taken[name].append(seconds(contestants[name], paths) / len(paths))
    print("| | seconds per clip | times plain SigLIP (range) | times plain V-JEPA 2 |")
    print("| --- " * 4 + "|")
    for name, own in taken.items():
        siglip, vjepa2 = (np.divide(taken[plain], own) for plain in list(taken)[:2])
        times = f"{median(siglip):.2f} ({min(siglip):.2f} to {max(siglip):.2f})"
        other = f"{median(vjepa2):.1f}" if name.startswith("`vjepa2`") else ""
        print(f"| {name} | {median(own):.2f} | {times} | {other} |")


if __name__ == "__main__":
    main()
