"""The frozen frame encoder: what the families have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from reelkeep.backbones.hub import find_checkpoint
from reelkeep.backbones.registry import FAMILIES
from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import BackboneError
from reelkeep.core.imports import import_string
from reelkeep.core.spec import FeatureSpec, Preprocessing


class FrameEncoder(nn.Module):
    """uint8 frames (frames, size, size, 3) -> features (frames, width)."""

    mean: Tensor
    std: Tensor

    def __init__(self, folder: Path, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.model = self.load(folder)
        self.register_buffer("mean", torch.tensor(preprocessing.mean))
        self.register_buffer("std", torch.tensor(preprocessing.std))

    def load(self, folder: Path) -> nn.Module:
        raise NotImplementedError

    def pool(self, output: Any) -> Tensor:
        """The frame's feature, out of the model's output."""
        pooled: Tensor = output.pooler_output
        return pooled

    def forward(self, frames: Tensor) -> Tensor:
        pixels = ((frames / 255 - self.mean) / self.std).permute(0, 3, 1, 2)  # channels first
        return self.pool(self.model(pixel_values=pixels.contiguous()))

    @torch.inference_mode()
    def encode(self, frames: Pixels) -> Floats:
        features: Tensor = self(torch.from_numpy(frames).to(self.mean.device))
        return features.cpu().numpy()


def load_encoder(spec: FeatureSpec, device: torch.device) -> FrameEncoder:
    """The encoder with exactly the weights that `spec` names."""
    if spec.family not in FAMILIES:
        raise BackboneError(f"This reelkeep cannot run {spec.family} backbones. Upgrade reelkeep.")
    checkpoint = find_checkpoint(spec.backbone)
    if checkpoint.weights_hash() != spec.weights:
        checkpoint = find_checkpoint(spec.backbone, spec.revision)
        if checkpoint.weights_hash() != spec.weights:
            raise BackboneError(
                f"Backbone {spec.backbone} has changed since these features were made. "
                "Give --backbone a folder that holds the original weights."
            )
    family: type[FrameEncoder] = import_string(FAMILIES[spec.family].encoder)
    return family(checkpoint.folder, spec.preprocessing).requires_grad_(False).eval().to(device)


def pretrained(model_class: Any, folder: Path, **options: Any) -> nn.Module:
    """Load in float32. Weights that are not used (a text tower) are fine; missing ones are not."""
    try:
        with _quiet():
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
