"""SigLIP. It has no class token: a frame's feature is the output of its attention pooling."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from reelkeep.core.spec import FeatureSpec, Geometry
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.families.base import BICUBIC, ImageFamily, read_config

if TYPE_CHECKING:
    from reelkeep.encoders.families.blocks import Parts


class SiglipFamily(ImageFamily):
    model_types = ("siglip", "siglip_vision_model")
    pooling, text_model, resample = "attention", "SiglipModel", BICUBIC
    pads_text = True  # It reads its last token, and was trained on text padded to the full length.
    known_sizes: ClassVar = {"google/siglip-base-patch16-224": Geometry(768, 12, 224, 768)}

    def geometry(self, folder: Path) -> Geometry:
        sizes, with_text = super().geometry(folder), read_config(folder)["model_type"] == "siglip"
        return sizes._replace(text_width=sizes.width if with_text else 0)

    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        from reelkeep.encoders.families.blocks import TanhGelu

        model = checkpoint.load("SiglipVisionModel")
        if model.config.hidden_act == "gelu_pytorch_tanh":
            for module in list(model.modules()):
                if hasattr(module, "activation_fn"):
                    module.activation_fn = TanhGelu()
        return model

    def take_apart(self, model: Any) -> "Parts":
        from reelkeep.encoders.families.blocks import Parts, clip_blocks, part

        tower = getattr(model, "vision_model", model)
        return Parts(
            embed=part(tower, "embeddings"),
            blocks=clip_blocks(tower),
            last_norm=part(tower, "post_layernorm"),
            pooling=part(tower, "head"),
        )
