"""A model's backbone, for the methods that need more of it than features."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from reelkeep.backbones.describe import geometry, require_text
from reelkeep.backbones.device import mixed_precision
from reelkeep.backbones.hub import checkpoint_of
from reelkeep.core.arrays import Pixels
from reelkeep.core.spec import FeatureSpec

if TYPE_CHECKING:
    from reelkeep.backbones.encoder import PretrainedEncoder
    from reelkeep.backbones.text import TextEncoder

GPU_CLIPS_AT_ONCE = 4


class Backbone:
    """Loads each tower on first use, so that predicting does not load the text encoder."""

    def __init__(
        self,
        find_spec: Callable[[], FeatureSpec],
        device: torch.device,
        clips_at_once: int | None = None,
    ) -> None:
        self._find_spec = find_spec
        self.device = device
        # On a CPU, one clip already fills the cores.
        self.clips_at_once = clips_at_once or (1 if device.type == "cpu" else GPU_CLIPS_AT_ONCE)

    @cached_property
    def spec(self) -> FeatureSpec:
        return self._find_spec()

    @cached_property
    def text(self) -> "TextEncoder":
        from reelkeep.backbones.text import TextEncoder

        require_text(self.spec.backbone, geometry(self.spec), "Reading class names")
        return TextEncoder(checkpoint_of(self.spec), self.spec.family)

    @property
    def layers(self) -> int:
        return len(self._encoder.parts.blocks)

    def first_token(self) -> Tensor | None:
        """The class token with its position, if there is one."""
        encoder, side = self._encoder, self.spec.preprocessing.size
        if encoder.parts.pooling:
            return None
        return encoder.parts.embed(torch.zeros(1, 3, side, side, device=self.device))[0, 0].cpu()

    def encode(self, clips: Pixels | Tensor, **inserts: Any) -> Tensor:
        """Features (clips, frames, width), with the `inserts` that `encode_with` takes."""
        from reelkeep.backbones.vit.inside import encode_with

        encoder = self._encoder
        with mixed_precision(self.device):
            return encode_with(encoder, torch.as_tensor(clips).to(self.device), **inserts)

    def own_copy(self) -> "PretrainedEncoder":
        """Return a copy of the encoder, for a method that trains it."""
        return copy.deepcopy(self._encoder).requires_grad_(True)

    @cached_property
    def _encoder(self) -> "PretrainedEncoder":
        from reelkeep.backbones.encoder import load_pretrained

        return load_pretrained(self.spec, self.device)
