"""Peak memory of a step through the encoder, with as many clips at once as a GPU takes.

    python benchmarks/training_memory.py

It runs in float32 with SigLIP, each case in a process of its own. On a GPU, activations have half
the size.
"""

import multiprocessing
import resource

import numpy as np
import torch

from reelkeep.core.settings import FeatureSettings
from reelkeep.encoders.adapter import Adapter
from reelkeep.encoders.backbone import GPU_CLIPS_AT_ONCE, Backbone
from reelkeep.encoders.describe import describe

CASES = {
    "prompts (L2P's 40 tokens)": lambda n: {"prompts": torch.randn(n, 40, 768, requires_grad=True)},
    "adapter": lambda n: {"adapter": Adapter(768, 192, 12, 8)},
}


def peak_gib(case):
    backbone = Backbone(lambda: describe("siglip", FeatureSettings()), torch.device("cpu"))
    clips = np.zeros((GPU_CLIPS_AT_ONCE, 8, 224, 224, 3), np.uint8)
    backbone.encode(clips, **CASES[case](len(clips))).square().mean().backward()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    for case in CASES:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"{case}: {pool.apply(peak_gib, [case]):.1f} GiB resident", flush=True)
