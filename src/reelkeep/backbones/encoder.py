"""The frozen frame encoder: what the families have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from reelkeep.backbones.blocks import Block, Layer, part
from reelkeep.backbones.hub import Checkpoint, checkpoint_of
from reelkeep.backbones.registry import FAMILIES
from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import BackboneError
from reelkeep.core.imports import import_string
from reelkeep.core.spec import FeatureSpec, Preprocessing


@dataclass(frozen=True)
class Parts:
    """A vision transformer's steps. `embed` gives tokens with their positions added.

    Without `pooling` over all tokens, the first token is a class token and is the feature.
    """

    embed: Layer
    blocks: list[Block]
    last_norm: Layer
    first_norm: Layer = field(default_factory=nn.Identity)
    pooling: Layer | None = None


class FrameEncoder(nn.Module):
    """uint8 frames (frames, size, size, 3) -> features (frames, width)."""

    mean: Tensor
    std: Tensor

    def __init__(self, checkpoint: Checkpoint, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.model = self.load(checkpoint)
        self.register_buffer("mean", torch.tensor(preprocessing.mean))
        self.register_buffer("std", torch.tensor(preprocessing.std))

    def load(self, checkpoint: Checkpoint) -> nn.Module:
        raise NotImplementedError

    def take_apart(self, heads: int) -> Parts:
        raise NotImplementedError

    @cached_property
    def parts(self) -> Parts:
        return self.take_apart(part(self.model, "config.num_attention_heads"))

    def pool(self, output: Any) -> Tensor:
        """The frame's feature, out of the model's output."""
        pooled: Tensor = output.pooler_output
        return pooled

    def normalise(self, frames: Tensor) -> Tensor:
        pixels = (frames / 255 - self.mean) / self.std
        return pixels.permute(0, 3, 1, 2).contiguous()  # channels first

    def forward(self, frames: Tensor) -> Tensor:
        return self.pool(self.model(pixel_values=self.normalise(frames)))

    @torch.inference_mode()
    def encode(self, frames: Pixels) -> Floats:
        features: Tensor = self(torch.from_numpy(frames).to(self.mean.device))
        return features.cpu().numpy()


_in_use: WeakValueDictionary[tuple[Any, ...], FrameEncoder] = WeakValueDictionary()


def load_encoder(spec: FeatureSpec, device: torch.device) -> FrameEncoder:
    """The encoder with exactly the weights that `spec` names. It is shared: never change it."""
    if spec.family not in FAMILIES:
        raise BackboneError(f"This reelkeep cannot run {spec.family} backbones. Upgrade reelkeep.")
    checkpoint = checkpoint_of(spec)
    key = checkpoint.folder, spec.weights, spec.preprocessing, device
    if (encoder := _in_use.get(key)) is None:
        family: type[FrameEncoder] = import_string(FAMILIES[spec.family].encoder)
        with torch.inference_mode(False):  # Else nothing could be trained through it later.
            encoder = family(checkpoint, spec.preprocessing).requires_grad_(False).eval().to(device)
        _in_use[key] = encoder
    return encoder


def pretrained(model_class: Any, checkpoint: Checkpoint, **options: Any) -> nn.Module:
    """Load in float32. Weights that are not used (a text tower) are fine; missing ones are not."""
    folder, options["use_safetensors"] = checkpoint.folder, checkpoint.safetensors
    try:
        with _quiet(), torch.random.fork_rng([]):
            model, report = model_class.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, **options
            )
    except Exception as error:  # safetensors, pickle and transformers share no error type.
        raise BackboneError(
            f"The backbone in {folder} cannot be loaded ({error}). Delete it and fetch it again."
        ) from None
    if missing := sorted(report["missing_keys"]):
        raise BackboneError(f"The backbone in {folder} lacks weights, such as {missing[0]}.")
    return cast(nn.Module, model)


@contextmanager
def _quiet() -> Iterator[None]:
    level, bars = (
        transformers_logging.get_verbosity(),
        transformers_logging.is_progress_bar_enabled(),
    )
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(level)
        if bars:
            transformers_logging.enable_progress_bar()
