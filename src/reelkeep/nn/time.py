"""Fixed operations along a clip's time axis."""

import torch
from torch import Tensor


def take_frames(dense: Tensor, frames: Tensor) -> Tensor:
    """Select `frames` (clips, l) from `dense` (clips, L, width), giving (clips, l, width)."""
    return one_hot(frames, dense.shape[1]) @ dense


def one_hot(frames: Tensor, length: int) -> Tensor:
    """One-hot encode indices, to index by a matrix product, whose gradient is deterministic."""
    return (frames[..., None] == torch.arange(length, device=frames.device)).float()


def upsample_nearest(sparse: Tensor, frames: Tensor, length: int) -> Tensor:
    """Upsample `sparse` features, taken at `frames`, to `length` steps by nearest neighbour."""
    times = torch.arange(length, device=frames.device)
    return take_frames(sparse, (times[:, None] - frames[:, None]).abs().argmin(-1))


def upsample_linear(sparse: Tensor, frames: Tensor, length: int) -> Tensor:
    """Upsample as `upsample_nearest` does, but by linear interpolation."""
    times = torch.arange(length, device=frames.device)
    passed = (frames[:, None] <= times[:, None]).sum(-1)  # (clips, length)
    before, after = (passed - 1).clamp(min=0), passed.clamp(max=frames.shape[1] - 1)
    start, end = frames.gather(1, before), frames.gather(1, after)
    share = ((times - start) / (end - start).clamp(min=1)).clamp(0, 1)[..., None]
    return torch.lerp(take_frames(sparse, before), take_frames(sparse, after), share)


def trend(dense: Tensor) -> Tensor:
    """Return each feature's drift over a clip: its first cosine (DCT) coefficient in time."""
    length = dense.shape[1]
    return torch.cos(torch.pi * (torch.arange(length, device=dense.device) + 0.5) / length) @ dense
