"""A trainable ResNet for clips: TSN, or with the temporal shift TSM (Lin, Gan and Han, 2019)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from reelkeep.backbones.device import mixed_precision
from reelkeep.backbones.encoder import PretrainedEncoder
from reelkeep.nn.step_norm import StepNorm

SHIFTED_SHARE = 8  # One channel in this many comes from the next frame, and one from the last.


class Activations(NamedTuple):
    maps: list[Tensor]  # After each stage: (clips, frames, channels, height, width)
    features: Tensor  # (clips, frames, width)


def shifted(maps: Tensor, frames: int) -> Tensor:
    """Move some channels of (clips x frames, channels, height, width) by a frame, zero-padded."""
    clips, fold = maps.unflatten(0, (-1, frames)), maps.shape[1] // SHIFTED_SHARE
    padded = pad(clips[:, :, : 2 * fold], (0, 0, 0, 0, 0, 0, 1, 1))
    parts = padded[:, 2:, :fold], padded[:, :-2, fold:], clips[:, :, 2 * fold :]
    return torch.cat(parts, 2).flatten(0, 1)


class VideoResNet(nn.Module):
    """Takes over `encoder`, which must be a copy."""

    def __init__(self, encoder: PretrainedEncoder, shift: bool, last_relu: bool) -> None:
        super().__init__()
        self.encoder, self._shift, self._last_relu = encoder, shift, last_relu
        for name, module in list(encoder.named_modules()):
            if isinstance(module, nn.BatchNorm2d):
                encoder.set_submodule(name, StepNorm(module))

    @property
    def norms(self) -> list[StepNorm]:
        return [each for each in self.modules() if isinstance(each, StepNorm)]

    @property
    def convolutions(self) -> list[nn.Conv2d]:
        return [each for each in self.modules() if isinstance(each, nn.Conv2d)]

    def let_norms_learn(self, which: str) -> None:
        """`which` is `all`, `first` or `frozen`."""
        for number, norm in enumerate(self.norms):
            norm.requires_grad_(which == "all" or (which == "first" and number == 0))

    def forward(self, clips: Tensor) -> Activations:
        """Encode pixels (clips, frames, size, size, 3), with values from 0 to 255."""
        model, frames, found = self.encoder.model, clips.shape[1], []
        last = model.encoder.stages[-1].layers[-1]
        with mixed_precision(clips.device):
            maps = model.embedder(self.encoder.normalise(clips.flatten(0, 1)))
            for stage in model.encoder.stages:
                for block in stage.layers:
                    branch = block.layer(shifted(maps, frames) if self._shift else maps)
                    maps = branch + block.shortcut(maps)
                    if self._last_relu or block is not last:
                        maps = block.activation(maps)
                found.append(maps.float().unflatten(0, (-1, frames)))
                maps = found[-1].flatten(0, 1)  # So that the loss has a gradient for what is found.
        return Activations(found, found[-1].mean((3, 4)))
