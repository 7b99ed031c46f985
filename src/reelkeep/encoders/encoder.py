"""The frozen encoder in torch: whole clips in, streams out, on the device that is chosen."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from threading import Lock, Thread
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.core.arrays import EncodeClip, Floats, Pixels
from reelkeep.core.errors import SettingsError
from reelkeep.core.machine import lasting_pool, within_quota
from reelkeep.core.spec import FeatureSpec
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.families.base import ImageFamily
from reelkeep.encoders.families.blocks import Parts
from reelkeep.encoders.hub import checkpoint_of
from reelkeep.encoders.registry import family_for

_in_use: "WeakValueDictionary[tuple[Any, ...], PretrainedEncoder]" = WeakValueDictionary()
_changing_threads = Lock()


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA, then MPS, then the CPU."""
    available = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    available += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    chosen = {"auto": available[0], "cuda": "cuda:0"}.get(name, name)
    if chosen not in available:
        raise SettingsError(
            f"Device {name!r} is not available.", f"Here: auto, {', '.join(available)}."
        )
    return torch.device(chosen)


def half_type(device: torch.device) -> torch.dtype | None:
    """The 16-bit type for matrix products on this device. None keeps float32."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    half = half_type(device)
    return torch.autocast(device.type, half) if half else nullcontext()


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


def has_threads_of_its_own() -> bool:
    """With OpenMP, each calling thread has its own number of torch's threads."""
    return "parallel backend: OpenMP" in torch.__config__.parallel_info()


def frame_by_frame(encode: EncodeClip) -> EncodeClip:
    """Run `encode` on one core per frame, so that results do not depend on the core count.

    However many threads call it, it uses as many cores as torch would, within a CPU quota.
    """
    with _changing_threads:
        cores = within_quota(torch.get_num_threads())
    workers = lasting_pool(cores, _keep_to_one_core)
    return lambda clip: [np.concatenate([one for (one,) in workers().map(encode, clip[:, None])])]


def _keep_to_one_core() -> None:
    with _changing_threads:
        default = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the number that new threads start with, which is the host program's choice.
        restore = Thread(target=torch.set_num_threads, args=(default,))
        restore.start()
        restore.join()
