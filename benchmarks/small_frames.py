"""Writes SigLIP for 160-pixel frames: the simple way to fewer tokens, which `fast` has to beat.

    python benchmarks/small_frames.py FOLDER
    reelkeep extract CLIPS --backbone FOLDER --speed int8 --out small.npz

Only the position embeddings change, by transformers' own interpolation.
"""

import argparse
import json
from pathlib import Path

import torch
from transformers import SiglipVisionModel

from reelkeep.encoders.hub import find_checkpoint

SIDE = 160
PREPROCESSING = "preprocessor_config.json"


@torch.no_grad()
def write_small_siglip(out: Path):
    source = find_checkpoint("siglip").folder
    model = SiglipVisionModel.from_pretrained(source, dtype=torch.float32)
    embeddings = getattr(model, "vision_model", model).embeddings
    tokens = torch.zeros(1, (SIDE // embeddings.patch_size) ** 2, model.config.hidden_size)
    positions = embeddings.interpolate_pos_encoding(tokens, SIDE, SIDE)[0]
    embeddings.position_embedding.weight.data = positions.contiguous()
    model.config.image_size = SIDE
    model.save_pretrained(out)
    setup = json.loads((source / PREPROCESSING).read_text())
    (out / PREPROCESSING).write_text(json.dumps(setup | {"size": {"height": SIDE, "width": SIDE}}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    write_small_siglip(parser.parse_args().folder)
