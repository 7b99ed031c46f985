"""Encoding on a GPU: frames are fitted there, and go through in large batches of 16-bit numbers."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate, pad

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import BackboneError, Option, Remedy
from reelkeep.core.spec import FeatureSpec
from reelkeep.encoders.encoder import Encoder, mixed_precision
from reelkeep.encoders.views import fit_frame, scaled_size

log = logging.getLogger(__name__)

FRAMES_PER_BATCH = 256
PIXELS_SCALED_AT_ONCE = 2**24
# With antialiasing, these are Pillow's filters of the same name.
FILTERS = {Image.Resampling.BILINEAR.value: "bilinear", Image.Resampling.BICUBIC.value: "bicubic"}


class BatchedEncoder:
    """Runs an encoder in batches. `clips_per_batch` halves whenever memory runs out."""

    def __init__(self, encoder: Encoder, spec: FeatureSpec) -> None:
        self._encoder, self._spec, self._device = encoder, spec, encoder.device
        self.clips_per_batch = max(FRAMES_PER_BATCH // spec.frames, 1)

    def stage(self, frames: Sequence[Pixels], fitted: bool) -> Tensor:
        """Put a clip's frames in page-locked memory, which a GPU can copy without the CPU."""
        if not fitted and self._spec.preprocessing.resample not in FILTERS:
            frames = [fit_frame(Image.fromarray(frame), self._spec) for frame in frames]
        clip = torch.from_numpy(np.stack(frames))
        return clip.pin_memory() if self._device.type == "cuda" else clip

    @torch.inference_mode()
    def place(self, clip: Tensor, fitted: bool) -> Tensor:
        """Move a staged clip to the device, and fit it there: uint8 (frames, size, size, 3)."""
        if fitted or self._spec.preprocessing.resample not in FILTERS:
            return clip.to(self._device, non_blocking=True)
        at_once = max(PIXELS_SCALED_AT_ONCE // (clip.shape[1] * clip.shape[2]), 1)
        pieces = (frames.to(self._device, non_blocking=True) for frames in clip.split(at_once))
        return torch.cat(list(map(self._fit, pieces)))

    @torch.inference_mode()
    def encode(self, clips: Sequence[Tensor]) -> list[list[Floats]]:
        """Encode placed clips, and return each one's streams."""
        done: list[list[Floats]] = []
        while len(done) < len(clips):
            try:
                done.extend(self._pass(clips[len(done) :][: self.clips_per_batch]))
            except torch.OutOfMemoryError:
                if self.clips_per_batch == 1:
                    raise BackboneError(
                        f"{self._device} has too little free memory for one clip.",
                        Remedy("Free some, or use {}.", Option("device", "cpu")),
                    ) from None
                self.clips_per_batch //= 2
                log.info("Out of GPU memory; going on with batches of %d.", self.clips_per_batch)
        return done

    def _pass(self, clips: Sequence[Tensor]) -> list[list[Floats]]:
        # Always a full batch: other sizes use other kernels, which round differently.
        batch = torch.stack([*clips, *[clips[0]] * (self.clips_per_batch - len(clips))])
        with mixed_precision(self._device):
            streams = [stream.cpu().numpy() for stream in self._encoder(batch)]
        return [[stream[row] for stream in streams] for row in range(len(clips))]

    def _fit(self, frames: Tensor) -> Tensor:
        """Do what `fit_frame` does, on the device. The results differ only by rounding."""
        setup = self._spec.preprocessing
        width, height = scaled_size(frames.shape[2], frames.shape[1], self._spec)
        pixels = frames.permute(0, 3, 1, 2).float()  # channels first
        pixels = interpolate(pixels, (height, width), mode=FILTERS[setup.resample], antialias=True)
        # Padding by a negative number crops.
        left, top = (int((setup.size - side) / 2) for side in (width, height))
        pixels = pad(pixels, (left, setup.size - width - left, top, setup.size - height - top))
        return pixels.round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)
