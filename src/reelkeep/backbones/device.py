"""Choosing where torch computes."""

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
