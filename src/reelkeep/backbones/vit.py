"""ViT. A frame's feature is the class token; classification checkpoints have no pooling layer."""

from typing import Any

from torch import Tensor, nn
from transformers import ViTModel

from reelkeep.backbones.blocks import Block, part, vit_projections
from reelkeep.backbones.encoder import FrameEncoder, Parts, pretrained
from reelkeep.backbones.hub import Checkpoint


class VitEncoder(FrameEncoder):
    def load(self, checkpoint: Checkpoint) -> nn.Module:
        return pretrained(ViTModel, checkpoint, add_pooling_layer=False)

    def pool(self, output: Any) -> Tensor:
        tokens: Tensor = output.last_hidden_state
        return tokens[:, 0]

    def take_apart(self, heads: int) -> Parts:
        return Parts(
            embed=part(self.model, "embeddings"),
            blocks=[_block(layer, heads) for layer in part(self.model, "layers", "encoder.layer")],
            last_norm=part(self.model, "layernorm"),
        )


def _block(layer: nn.Module, heads: int) -> Block:
    first, second = part(layer, "layernorm_before"), part(layer, "layernorm_after")
    if hasattr(layer, "intermediate"):
        mlp = nn.Sequential(part(layer, "intermediate"), part(layer, "output.dense"))
    else:
        mlp = part(layer, "mlp")
    return Block(heads, first, *vit_projections(layer), second, mlp)
