"""Seconds to encode a clip of 8 frames with the default backbone's shape, on each device here.

    python benchmarks/encoding.py

The weights are random, so nothing is downloaded. Decoding is not included.
"""

import json
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from transformers import SiglipVisionConfig, SiglipVisionModel

from reelkeep.backbones.describe import describe
from reelkeep.backbones.device import choose_device
from reelkeep.backbones.encoder import load_encoder

REPEATS = 7


def main():
    frames = np.random.default_rng(0).integers(256, size=(8, 224, 224, 3), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        SiglipVisionModel(SiglipVisionConfig()).save_pretrained(folder)
        Path(folder, "preprocessor_config.json").write_text(json.dumps({"size": 224}))
        spec, first = describe(folder, "squash", 8), None
        for device in dict.fromkeys([torch.device("cpu"), choose_device("auto")]):
            encoder, seconds = load_encoder(spec, device), []
            features = encoder.encode(frames)
            for _ in range(REPEATS):
                began = time.perf_counter()
                encoder.encode(frames)
                seconds.append(time.perf_counter() - began)
            first = first or (median(seconds), features)
            error = np.linalg.norm(features - first[1]) / np.linalg.norm(first[1])
            print(
                f"{device}: {median(seconds):.3f} s a clip, {first[0] / median(seconds):.0f}x the "
                f"CPU ({torch.get_num_threads()} threads), relative difference {error:.0e}"
            )


if __name__ == "__main__":
    main()
