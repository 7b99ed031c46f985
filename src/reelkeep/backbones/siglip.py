"""SigLIP. It has no class token: a frame's feature is the output of its attention pooling."""

from pathlib import Path

from torch import nn
from transformers import SiglipVisionModel

from reelkeep.backbones.blocks import clip_block, part
from reelkeep.backbones.encoder import FrameEncoder, Parts, pretrained


class SiglipEncoder(FrameEncoder):
    def load(self, folder: Path) -> nn.Module:
        return pretrained(SiglipVisionModel, folder)

    def take_apart(self, heads: int) -> Parts:
        tower = getattr(self.model, "vision_model", self.model)
        return Parts(
            embed=part(tower, "embeddings"),
            blocks=[clip_block(layer, heads) for layer in part(tower, "encoder.layers")],
            last_norm=part(tower, "post_layernorm"),
            pooling=part(tower, "head"),
        )
