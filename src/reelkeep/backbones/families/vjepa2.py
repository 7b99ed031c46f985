"""V-JEPA 2 (Assran et al., 2025), from a checkpoint that has a classification head.

It has two streams: the patch tokens of a middle block, normalised and averaged for each step, and
the output of the head's attentive pooler. A step is a tubelet of two frames.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelkeep.backbones.checkpoint import Checkpoint
from reelkeep.backbones.families.base import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Family,
    Layout,
    Published,
    read_config,
)
from reelkeep.core.errors import SettingsError
from reelkeep.core.settings import FeatureSettings
from reelkeep.core.spec import FeatureSpec, Geometry, Stream

if TYPE_CHECKING:
    from torch import Tensor

PATCH, TUBELET, FRAMES = 16, 2, 16
DEFAULT_SIZE = 112  # A fifth of the tokens of the published 256 pixels, so that it suits a CPU.


class Vjepa2Family(Family):
    model_types, pooling = ("vjepa2",), "block-mean+attention"
    mean, std = IMAGENET_MEAN, IMAGENET_STD
    processor_config = "video_preprocessor_config.json", "video_processor"
    published = (
        Published(
            "facebook/vjepa2-vitl-fpc16-256-ssv2",
            "vjepa2",
            Geometry(1024, 24, 256, 0, FRAMES),
            "ssv2",
        ),
    )

    def geometry(self, folder: Path) -> Geometry:
        config = read_config(folder)
        if (config.get("patch_size", PATCH), config.get("tubelet_size", TUBELET)) != (
            PATCH,
            TUBELET,
        ):
            raise ValueError(f"reelkeep needs tubelets of {TUBELET} x {PATCH} x {PATCH}")
        width, layers = config.get("hidden_size", 1024), config.get("num_hidden_layers", 24)
        side, frames = self.preprocessing(folder).size, config.get("frames_per_clip", FRAMES)
        return Geometry(width, layers, side, 0, frames)

    def layout(self, sizes: Geometry, settings: FeatureSettings) -> Layout:
        frames, size = settings.frames or FRAMES, settings.size or min(DEFAULT_SIZE, sizes.side)
        block = settings.block or max(2 * sizes.layers // 3, 1)
        for fault, allowed in (
            (frames % TUBELET and f"frames={frames}", "an even number"),
            (size % PATCH and f"size={size}", f"a multiple of {PATCH}"),
            (block > sizes.layers and f"block={block}", f"1 to {sizes.layers}"),
        ):
            if fault:
                raise SettingsError(f"{fault} does not fit V-JEPA 2, which takes {allowed}.")
        streams = (
            Stream(name="block", steps=frames // TUBELET, width=sizes.width),
            Stream(name="pooler", steps=1, width=sizes.width),
        )
        return Layout(frames, streams, size, block)

    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        from reelkeep.backbones.vit.rotary import RotaryTables

        model = checkpoint.load("VJEPA2ForVideoClassification")
        del model.vjepa2.predictor, model.classifier
        side, heads = spec.preprocessing.size // PATCH, model.config.num_attention_heads
        model.rotary = RotaryTables((spec.frames // TUBELET, side, side), spec.width // heads)
        return model

    def encode(self, model: Any, pixels: "Tensor", spec: FeatureSpec) -> list["Tensor"]:
        """Run transformers' own layers, but with rotary tables that were built once."""
        from torch.nn.functional import layer_norm, scaled_dot_product_attention

        encoder, heads = model.vjepa2.encoder, model.config.num_attention_heads
        tokens = encoder.embeddings(pixels)  # (clips, steps x patches, width)
        for number, layer in enumerate(encoder.layer, 1):
            normed, attention = layer.norm1(tokens), layer.attention
            query, key, value = (
                project(normed).unflatten(2, (heads, -1))
                for project in (attention.query, attention.key, attention.value)
            )
            by_head = (
                each.transpose(1, 2) for each in (model.rotary(query), model.rotary(key), value)
            )
            attended = scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
            tokens = tokens + attention.proj(attended)
            tokens = tokens + layer.mlp(layer.norm2(tokens))
            if number == spec.block:
                by_step = layer_norm(tokens, [spec.width]).unflatten(
                    1, (spec.frames // TUBELET, -1)
                )
        return [by_step.mean(2), model.pooler(encoder.layernorm(tokens))[:, None]]
