"""CLIP. A frame's feature is the class token after the last LayerNorm, before the projection."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from reelkeep.core.spec import FeatureSpec, Geometry
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.families.base import BICUBIC, CLIP_MEAN, CLIP_STD, ImageFamily, read_config

if TYPE_CHECKING:
    from reelkeep.encoders.families.blocks import Parts

PIVOT_BACKBONE = "openai/clip-vit-base-patch32"


class ClipFamily(ImageFamily):
    model_types = ("clip", "clip_vision_model")
    pooling, text_model = "class-token", "CLIPModel"
    resample, mean, std = BICUBIC, CLIP_MEAN, CLIP_STD
    known_sizes: ClassVar = {
        "openai/clip-vit-base-patch16": Geometry(768, 12, 224, 512),
        PIVOT_BACKBONE: Geometry(768, 12, 224, 512),
    }

    def geometry(self, folder: Path) -> Geometry:
        config = read_config(folder)
        text_width = config.get("projection_dim", 512) if config["model_type"] == "clip" else 0
        return super().geometry(folder)._replace(text_width=text_width)

    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        return checkpoint.load("CLIPVisionModel")

    def take_apart(self, model: Any) -> "Parts":
        from reelkeep.encoders.families.blocks import Parts, clip_blocks, part

        tower = getattr(model, "vision_model", model)
        return Parts(
            embed=part(tower, "embeddings"),
            first_norm=part(tower, "pre_layrnorm"),
            blocks=clip_blocks(tower),
            last_norm=part(tower, "post_layernorm"),
        )
