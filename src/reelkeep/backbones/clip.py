"""CLIP. A frame's feature is the class token after the last LayerNorm, before the projection."""

from pathlib import Path

from torch import nn
from transformers import CLIPVisionModel

from reelkeep.backbones.encoder import FrameEncoder, pretrained


class ClipEncoder(FrameEncoder):
    def load(self, folder: Path) -> nn.Module:
        return pretrained(CLIPVisionModel, folder)
