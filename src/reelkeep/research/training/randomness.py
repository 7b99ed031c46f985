"""All randomness is derived from (seed, task, stage), so a reloaded model trains the same way."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def generator(seed: int, task: int, stage: str) -> np.random.Generator:
    return np.random.default_rng([seed, task, zlib.crc32(stage.encode())])


@contextmanager
def own_torch_randomness(device: torch.device) -> Iterator[None]:
    """Restore the caller's torch random state after the block."""
    if device.type == "cpu":
        devices, kind = [], "cuda"
    else:
        devices, kind = [device.index or 0], device.type
    with torch.random.fork_rng(devices, device_type=kind):
        yield


@contextmanager
def seeded(seed: int, task: int, stage: str, device: torch.device) -> Iterator[np.random.Generator]:
    """Seed torch, for weights and dropout, and yield a NumPy generator for everything else."""
    random = generator(seed, task, stage)
    torch_seed = int(random.integers(2**62))
    with own_torch_randomness(device):
        _seed_torch(torch_seed, device)
        yield random


def reseeded(seed: int, device: torch.device) -> np.random.Generator:
    """Reseed torch and return a new NumPy generator. Call it only inside `seeded`."""
    _seed_torch(int(seed), device)
    return np.random.default_rng(seed)


def _seed_torch(seed: int, device: torch.device) -> None:
    # `torch.manual_seed` would also reseed other devices, whose state is not restored later.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index or 0].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
