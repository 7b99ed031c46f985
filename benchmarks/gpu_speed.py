"""Clips a second from files to features with the default encoders, on a GPU and on the CPU.

    python benchmarks/gpu_speed.py SCRATCH_FOLDER

The weights are random, at the published sizes, and the clips are generated: 5 s of 320 x 240 pixels
in H.264. So it needs no download. The last column compares each row's features with those of
`exact` on the CPU.
"""

import json
import sys
import time
from pathlib import Path

import av
import numpy as np
import transformers

from reelkeep.core.settings import FeatureSettings, SourceSpec
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.encoders.registry import family_named
from reelkeep.encoders.source import FeatureSource

CLIPS = {("cpu", "exact"): 16, ("cpu", "int8"): 32, ("cuda", "exact"): 512}
DIFFERENT_CLIPS, FRAMES = 16, 125


def random_backbones(folder):
    xclip = transformers.XCLIPModel(transformers.XCLIPConfig())
    vjepa2 = transformers.VJEPA2ForVideoClassification(
        transformers.VJEPA2Config(frames_per_clip=16)
    )
    square = {"size": {"shortest_edge": 292}, "crop_size": {"height": 256, "width": 256}}
    for name, model, processor in ("xclip", xclip, {"size": 224}), ("vjepa2", vjepa2, square):
        model.save_pretrained(folder / name)
        (folder / name / family_named(name).processor_config[0]).write_text(json.dumps(processor))
    return f"{folder / 'xclip'}+{folder / 'vjepa2'}"


def write_clip(path, seed):
    """A bright square that crosses a still, blotchy scene."""
    scene = np.random.default_rng(seed).integers(200, size=(30, 40, 3), dtype=np.uint8)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, width=320, height=240)
        for number in range(FRAMES):
            picture = scene.repeat(8, 0).repeat(8, 1)
            picture[10 * seed :][:60, 2 * number :][:, :60] = 255
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())
    return Clip(path)


def main():
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    backbone = random_backbones(folder)
    clips = [write_clip(folder / f"{seed}.mp4", seed) for seed in range(DIFFERENT_CLIPS)]
    print("| device | speed | clips a second | lowest cosine |\n| --- | --- | --- | --- |")
    reference = None
    for (device, speed), count in CLIPS.items():
        spec = SourceSpec(settings=FeatureSettings(speed=speed), backbone=backbone)
        source = FeatureSource(spec, device=device, use_cache=False).for_video
        for number in 1, count:  # The first round loads the encoders.
            began, data = time.perf_counter(), ClipSet("", tuple((clips * count)[:number]))
            features = source.features(source.identify(data), augment=False, skip_bad=False)
        rate = count / (time.perf_counter() - began)
        own = features.features[:DIFFERENT_CLIPS].reshape(DIFFERENT_CLIPS, -1)
        own = own / np.linalg.norm(own, axis=1, keepdims=True)
        reference = own if reference is None else reference
        cosine = (own * reference).sum(1).min()
        print(f"| {device} | `{speed}` | {rate:.1f} | {cosine:.4f} |", flush=True)


if __name__ == "__main__":
    main()
