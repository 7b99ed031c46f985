"""Choosing where torch computes, and in which precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from reelkeep.core.errors import SettingsError


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA, then MPS, then the CPU."""
    available = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    available += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    chosen = {"auto": available[0], "cuda": "cuda:0"}.get(name, name)
    if chosen not in available:
        raise SettingsError(
            f"Device {name!r} is not available. Here: auto, {', '.join(available)}."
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
