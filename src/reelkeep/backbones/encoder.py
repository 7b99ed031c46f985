"""The frozen encoder: whole clips in, streams out."""

from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from reelkeep.backbones.checkpoint import Checkpoint
from reelkeep.backbones.families.base import ImageFamily
from reelkeep.backbones.hub import checkpoint_of
from reelkeep.backbones.registry import family_for
from reelkeep.backbones.vit.blocks import Parts
from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.spec import FeatureSpec


class Encoder(nn.Module):
    """Turns uint8 (clips, frames, size, size, 3) into streams, each (clips, steps, width)."""

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @torch.inference_mode()
    def encode(self, clip: Pixels) -> list[Floats]:
        """Encode one clip (frames, size, size, 3) into streams (steps, width)."""
        streams = self(torch.from_numpy(clip)[None].to(self.device))
        return [stream[0].cpu().numpy() for stream in streams]


class PretrainedEncoder(Encoder):
    """A family's model as transformers loads it."""

    mean: Tensor
    std: Tensor

    def __init__(self, checkpoint: Checkpoint, spec: FeatureSpec) -> None:
        super().__init__()
        self._spec, self._family = spec, family_for(spec)
        self.model = self._family.load(checkpoint, spec)
        self.register_buffer("mean", torch.tensor(spec.preprocessing.mean))
        self.register_buffer("std", torch.tensor(spec.preprocessing.std))

    @cached_property
    def parts(self) -> Parts:
        assert isinstance(self._family, ImageFamily)
        return self._family.take_apart(self.model)

    def normalise(self, frames: Tensor) -> Tensor:
        pixels = frames.movedim(-1, -3).contiguous()  # Channels first, which is also quicker.
        return (pixels / 255 - self.mean[:, None, None]) / self.std[:, None, None]

    def forward(self, clips: Tensor) -> list[Tensor]:
        streams = self._family.encode(self.model, self.normalise(clips), self._spec)
        return [stream.float() for stream in streams]


_in_use: WeakValueDictionary[tuple[Any, ...], PretrainedEncoder] = WeakValueDictionary()


def load_pretrained(spec: FeatureSpec, device: torch.device) -> PretrainedEncoder:
    """Load exactly the weights that `spec` names. The result is shared, so never change it."""
    family_for(spec)  # This refuses before any download.
    checkpoint = checkpoint_of(spec)
    layout = spec.preprocessing, spec.streams, spec.block, spec.patches
    key = checkpoint.folder, spec.weights, layout, device
    if (encoder := _in_use.get(key)) is None:
        with torch.inference_mode(False):  # Otherwise nothing could be trained through it later.
            encoder = PretrainedEncoder(checkpoint, spec).requires_grad_(False).eval().to(device)
        _in_use[key] = encoder
    return encoder
