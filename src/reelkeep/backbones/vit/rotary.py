"""V-JEPA 2's rotary position embedding, for one fixed grid of tokens."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad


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
