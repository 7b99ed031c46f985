"""CLIP. A frame's feature is the class token after the last LayerNorm, before the projection."""

from torch import nn
from transformers import CLIPVisionModel

from reelkeep.backbones.blocks import clip_block, part
from reelkeep.backbones.encoder import FrameEncoder, Parts, pretrained
from reelkeep.backbones.hub import Checkpoint


class ClipEncoder(FrameEncoder):
    def load(self, checkpoint: Checkpoint) -> nn.Module:
        return pretrained(CLIPVisionModel, checkpoint)

    def take_apart(self, heads: int) -> Parts:
        tower = getattr(self.model, "vision_model", self.model)
        return Parts(
            embed=part(tower, "embeddings"),
            first_norm=part(tower, "pre_layrnorm"),
            blocks=[clip_block(layer, heads) for layer in part(tower, "encoder.layers")],
            last_norm=part(tower, "post_layernorm"),
        )
