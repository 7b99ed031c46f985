"""DINOv2. A frame's feature is the class token after the last LayerNorm."""

from pathlib import Path

from torch import nn
from transformers import Dinov2Model

from reelkeep.backbones.encoder import FrameEncoder, pretrained


class Dinov2Encoder(FrameEncoder):
    def load(self, folder: Path) -> nn.Module:
        return pretrained(Dinov2Model, folder)
