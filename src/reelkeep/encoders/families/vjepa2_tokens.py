"""V-JEPA 2's tokens: choosing the patches that move, and their rotary position embedding."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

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


class RotaryTables(nn.Module):
    """Rotates queries or keys (clips, tokens, heads, head width) by their step, row and column.

    Each axis gets a third of a head's channels, and the few that are left over stay as they are.
    As in the published weights, the frequencies are tiled over the channels although neighbouring
    channels are paired, so the two channels of a pair turn by different angles.
    """

    cosines: Tensor
    sines: Tensor
    swap: Tensor

    def __init__(self, grid: tuple[int, int, int], head_width: int) -> None:
        super().__init__()
        pairs = head_width // 6
        frequencies = (10_000 ** -(torch.arange(pairs) / pairs)).repeat(2)
        places = torch.cartesian_prod(*map(torch.arange, grid))  # (tokens, 3)
        angles = pad((places[..., None] * frequencies).flatten(1), (0, head_width - 6 * pairs))
        self.register_buffer("cosines", angles.cos()[:, None], persistent=False)
        self.register_buffer("sines", angles.sin()[:, None], persistent=False)
        # Turns each pair (a, b) into (-b, a). A small product is quicker than strided copies.
        quarter_turn = torch.tensor([[0.0, 1], [-1, 0]])
        swap = torch.kron(torch.eye(head_width // 2), quarter_turn)
        self.register_buffer("swap", swap, persistent=False)

    def forward(self, places: Tensor) -> Callable[[Tensor], Tensor]:
        """Return the rotation of the tokens at `places` (clips, tokens) of the flattened grid."""
        cosines, sines = self.cosines[places], self.sines[places]
        return lambda vectors: vectors * cosines + (vectors @ self.swap) * sines
