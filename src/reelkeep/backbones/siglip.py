"""SigLIP. It has no class token: a frame's feature is the output of its attention pooling."""

from pathlib import Path

from torch import nn
from transformers import SiglipVisionModel

from reelkeep.backbones.encoder import FrameEncoder, pretrained


class SiglipEncoder(FrameEncoder):
    def load(self, folder: Path) -> nn.Module:
        return pretrained(SiglipVisionModel, folder)
