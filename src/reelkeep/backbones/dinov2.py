"""DINOv2. A frame's feature is the class token after the last LayerNorm."""

from torch import nn
from transformers import Dinov2Model

from reelkeep.backbones.blocks import Block, part, vit_projections
from reelkeep.backbones.encoder import FrameEncoder, Parts, pretrained
from reelkeep.backbones.hub import Checkpoint


class Dinov2Encoder(FrameEncoder):
    def load(self, checkpoint: Checkpoint) -> nn.Module:
        return pretrained(Dinov2Model, checkpoint)

    def take_apart(self, heads: int) -> Parts:
        return Parts(
            embed=part(self.model, "embeddings"),
            blocks=[_block(layer, heads) for layer in part(self.model, "encoder.layer", "layers")],
            last_norm=part(self.model, "layernorm"),
        )


def _block(layer: nn.Module, heads: int) -> Block:
    query, key, value, projection = vit_projections(layer)
    output = nn.Sequential(projection, part(layer, "layer_scale1"))
    mlp = nn.Sequential(part(layer, "mlp"), part(layer, "layer_scale2"))
    return Block(heads, part(layer, "norm1"), query, key, value, output, part(layer, "norm2"), mlp)
