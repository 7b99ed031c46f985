"""DINOv2. A frame's feature is the class token after the last LayerNorm."""

from typing import TYPE_CHECKING, Any, ClassVar

from reelkeep.core.settings import FeatureSettings
from reelkeep.core.spec import FeatureSpec, Geometry
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.families.base import BICUBIC, CLIP_MEAN, CLIP_STD, ImageFamily, Layout

if TYPE_CHECKING:
    from reelkeep.encoders.families.blocks import Parts


class Dinov2Family(ImageFamily):
    model_types, pooling = ("dinov2",), "class-token"
    # It uses BiT's image processor, whose defaults are CLIP's.
    resample, mean, std = BICUBIC, CLIP_MEAN, CLIP_STD
    known_sizes: ClassVar = {"facebook/dinov2-small": Geometry(384, 12, 224, 0)}

    def layout(self, sizes: Geometry, settings: FeatureSettings) -> Layout:
        """It interpolates its position embeddings, so it takes frames of any size."""
        return super().layout(sizes, settings)._replace(size=settings.size)

    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        return checkpoint.load("Dinov2Model")

    def take_apart(self, model: Any) -> "Parts":
        from torch import nn

        from reelkeep.encoders.families.blocks import Block, Parts, part, vit_projections

        blocks, heads = [], model.config.num_attention_heads
        for layer in part(model, "encoder.layer", "layers"):
            query, key, value, projection = vit_projections(layer)
            output = nn.Sequential(projection, part(layer, "layer_scale1"))
            mlp = nn.Sequential(part(layer, "mlp"), part(layer, "layer_scale2"))
            first, second = part(layer, "norm1"), part(layer, "norm2")
            blocks.append(Block(heads, first, query, key, value, output, second, mlp))
        return Parts(part(model, "embeddings"), blocks, part(model, "layernorm"))
