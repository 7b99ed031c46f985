"""V-JEPA 2 (Assran et al., 2025), from a checkpoint that has a classification head.

A step is a tubelet of two frames. Only the patches that move most are encoded, which V-JEPA 2
tolerates since it was trained on masked clips. Each step gives two streams:

- The standard deviation of a middle block's tokens. Unlike their mean, it leaves out what all the
  patches share, which is mostly the scene.
- The output of the head's attentive pooler, whose final query sees that step's tokens alone.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from reelkeep.core.errors import SettingsError
from reelkeep.core.settings import FeatureSettings
from reelkeep.core.spec import FeatureSpec, Geometry, Stream
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.families.base import IMAGENET_MEAN, IMAGENET_STD, Family, Layout, read_config

if TYPE_CHECKING:
    from torch import Tensor

PATCH, TUBELET, FRAMES = 16, 2, 16
DEFAULT_SIZE, DEFAULT_PATCHES = 224, 24  # An eighth of the patches, so that it suits a CPU.
LEAST_VARIANCE = 1e-4  # Keeps a blank clip's deviation from being rounding error.


class Vjepa2Family(Family):
    model_types, pooling = ("vjepa2",), "block-deviation+step-attention"
    mean, std = IMAGENET_MEAN, IMAGENET_STD
    processor_config = "video_preprocessor_config.json", "video_processor"
    known_sizes: ClassVar = {
        "facebook/vjepa2-vitl-fpc16-256-ssv2": Geometry(1024, 24, 256, 0, FRAMES)
    }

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
        block, grid = settings.block or max(5 * sizes.layers // 6, 1), (size // PATCH) ** 2
        patches = settings.patches or min(DEFAULT_PATCHES, grid)
        for fault, allowed in (
            (frames % TUBELET and f"frames={frames}", "an even number"),
            ((size % PATCH or grid < 2) and f"size={size}", f"a multiple of {PATCH}, from 32"),
            (block > sizes.layers and f"block={block}", f"1 to {sizes.layers}"),
            (patches > grid and f"patches={patches}", f"2 to {grid} at size={size}"),
        ):
            if fault:
                raise SettingsError(f"{fault} does not fit V-JEPA 2, which takes {allowed}.")
        steps, names = frames // TUBELET, ("block", "pooler")
        streams = tuple(Stream(name=name, steps=steps, width=sizes.width) for name in names)
        return Layout(frames, streams, size, block, patches)

    def load(self, checkpoint: Checkpoint, spec: FeatureSpec) -> Any:
        from reelkeep.encoders.families.vjepa2_tokens import RotaryTables

        model = checkpoint.load("VJEPA2ForVideoClassification")
        del model.vjepa2.predictor, model.classifier
        side, heads = spec.preprocessing.size // PATCH, model.config.num_attention_heads
        model.rotary = RotaryTables((spec.frames // TUBELET, side, side), spec.width // heads)
        return model

    def encode(self, model: Any, pixels: "Tensor", spec: FeatureSpec) -> list["Tensor"]:
        """Run transformers' own layers, but on some patches, and with lasting rotary tables."""
        from torch.nn.functional import layer_norm

        from reelkeep.encoders.families.vjepa2_tokens import moving_patches

        assert spec.patches is not None
        encoder, by_step = model.vjepa2.encoder, (-1, spec.patches)
        places = moving_patches(pixels, PATCH, TUBELET, spec.patches)
        tokens = _embed(encoder.embeddings.patch_embeddings.proj, pixels, places)
        rotate = model.rotary(places)
        for number, layer in enumerate(encoder.layer, 1):
            tokens = tokens + _attend(layer.attention, layer.norm1(tokens), rotate)
            tokens = tokens + layer.mlp(layer.norm2(tokens))
            if number == spec.block:
                middle = layer_norm(tokens, [spec.width]).unflatten(1, by_step)
        deviations = (middle.float().var(2, correction=0) + LEAST_VARIANCE).sqrt()

        tokens = encoder.layernorm(tokens)
        for layer in model.pooler.self_attention_layers:
            tokens = layer(tokens, attention_mask=None)[0]
        steps = tokens.reshape(*by_step, spec.width)  # (clips x steps, patches, width)
        queries = model.pooler.query_tokens.expand(len(steps), -1, -1)
        pooled = model.pooler.cross_attention_layer(queries, steps)[0]
        return [deviations, pooled.reshape(deviations.shape)]


def _embed(convolution: Any, pixels: "Tensor", places: "Tensor") -> "Tensor":
    """Apply the patch embedding at `places` alone: (clips, tokens, width)."""
    import torch

    clips, across = len(pixels), pixels.shape[-1] // PATCH
    tubelets = pixels.reshape(clips, -1, TUBELET, 3, across, PATCH, across, PATCH)
    tubelets = tubelets.permute(0, 1, 4, 6, 3, 2, 5, 7).flatten(4).flatten(1, 3)
    chosen = torch.stack([own[at] for own, at in zip(tubelets, places, strict=True)])
    return torch.nn.functional.linear(chosen, convolution.weight.flatten(1), convolution.bias)


def _attend(attention: Any, tokens: "Tensor", rotate: Callable[["Tensor"], "Tensor"]) -> Any:
    from torch.nn.functional import scaled_dot_product_attention

    query, key, value = (
        project(tokens).unflatten(2, (attention.num_attention_heads, -1))
        for project in (attention.query, attention.key, attention.value)
    )
    query, key, value = (each.transpose(1, 2) for each in (rotate(query), rotate(key), value))
    attended = scaled_dot_product_attention(query, key, value)
    return attention.proj(attended.transpose(1, 2).flatten(2))
