"""ViT. A frame's feature is the class token; classification checkpoints have no pooling layer."""

from typing import TYPE_CHECKING, Any, ClassVar

from reelkeep.core.spec import FeatureSpec, Geometry
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.families.base import ImageFamily

if TYPE_CHECKING:
    from reelkeep.encoders.families.blocks import Parts


class VitFamily(ImageFamily):
    model_types, pooling = ("vit",), "class-token"
    known_sizes: ClassVar = {"google/vit-base-patch16-224": Geometry(768, 12, 224, 0)}

    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        return checkpoint.load("ViTModel", add_pooling_layer=False)

    def pool(self, output: Any) -> Any:
        return output.last_hidden_state[:, 0]

    def take_apart(self, model: Any) -> "Parts":
        from torch import nn

        from reelkeep.encoders.families.blocks import Block, Parts, part, vit_projections

        blocks, heads = [], model.config.num_attention_heads
        for layer in part(model, "layers", "encoder.layer"):
            first, second = part(layer, "layernorm_before"), part(layer, "layernorm_after")
            if hasattr(layer, "intermediate"):
                mlp = nn.Sequential(part(layer, "intermediate"), part(layer, "output.dense"))
            else:
                mlp = part(layer, "mlp")
            blocks.append(Block(heads, first, *vit_projections(layer), second, mlp))
        return Parts(part(model, "embeddings"), blocks, part(model, "layernorm"))
