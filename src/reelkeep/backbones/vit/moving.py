"""Choosing the patches of a clip in which something moves, so that only those are encoded."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

CONTRAST_WEIGHT = 0.1  # So small that it only decides where nothing but noise changes.
TIE_BREAK = 1e-6  # Runtimes order equal scores differently.


def moving_patches(pixels: Tensor, patch: int, tubelet: int, count: int) -> Tensor:
    """Pick `count` patches for each step of normalised clips (clips, frames, 3, size, size).

    They are those that differ most from the clip's mean picture, along with their neighbours.
    Returns (clips, steps x count) places in the clip's (step, row, column) grid, step by step.
    """
    clips, frames = pixels.shape[:2]
    halved = avg_pool2d(pixels.flatten(1, 2), 2).unflatten(1, (frames, 3))  # This evens out noise.
    halved = halved - halved.mean((3, 4), keepdim=True)  # A change of exposure is no movement.
    still = halved.mean(1)
    contrast = (still - avg_pool2d(still, 3, 1, 1, count_include_pad=False)).abs().mean(1, True)
    change = (halved - still[:, None]).abs().reshape(clips, -1, 3 * tubelet, *still.shape[2:])
    scores = avg_pool2d(change.mean(2) + CONTRAST_WEIGHT * contrast, patch // 2)
    scores = (scores + avg_pool2d(scores, 3, 1, 1)).flatten(2)  # (clips, steps, patches)
    places = torch.arange(scores[0].numel(), device=pixels.device).reshape(scores.shape[1:])
    best = (scores - TIE_BREAK * places[0]).topk(count).indices
    return (best + places[:, :1]).flatten(1)
