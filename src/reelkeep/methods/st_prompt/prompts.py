"""ST-Prompt's prompts, which are key and value prefixes in the encoder's first layers."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from reelkeep.methods.settings.prompts import GRAINS

INITIAL_SPREAD = 0.02


class ContextPool(nn.Module):
    """The pool that all tasks share. A frame's mix depends on how its neighbours differ from it."""

    def __init__(self, size: int, prefix: tuple[int, ...]) -> None:
        super().__init__()
        self.keys = nn.Parameter(torch.randn(size, 2 * prefix[-1]))
        self.prompts = nn.Parameter(INITIAL_SPREAD * torch.randn(size, *prefix))

    def forward(self, features: Tensor) -> Tensor:
        """Turn features without prompts into (clips, frames, layers, 2, length, width)."""
        changes = pad(normalize(features, dim=2).diff(dim=1), (0, 0, 1, 1))
        context = normalize(torch.cat([changes[:, :-1], changes[:, 1:]], 2), dim=2)
        return torch.einsum("ntp,p...->nt...", (context @ self.keys.T).softmax(2), self.prompts)


class StPrompts(nn.Module):
    """`prefix` is the shape of one prompt: (layers, 2, length, width)."""

    def __init__(self, pool: int, prefix: tuple[int, ...]) -> None:
        super().__init__()
        self.shared, self.tasks, self._prefix = ContextPool(pool, prefix), nn.ModuleList(), prefix

    def add_task(self) -> nn.Module:
        prompts = INITIAL_SPREAD * torch.randn(GRAINS, *self._prefix)
        self.tasks.append(nn.ParameterList([prompts.to(self.shared.keys.device)]))
        return self.tasks[-1]

    def forward(self, features: Tensor, tasks: list[int]) -> Tensor:
        """Return every frame's prefixes: (clips x frames, layers, 2, 4 x length, width).

        The spatial prompt is the same for all frames, and the temporal one runs from minus itself
        to itself along the clip. The comprehensive one is added to the mean of the shared mixes.
        """
        shared = self.shared(features)
        own = torch.stack([next(self.tasks[task].parameters()) for task in tasks])
        spatial, temporal, whole = own[:, None].unbind(2)
        ramp = torch.linspace(-1, 1, features.shape[1], device=features.device)
        parts = spatial, ramp.view(-1, 1, 1, 1, 1) * temporal, whole + shared.mean(1, keepdim=True)
        return torch.cat([shared, *(part.expand_as(shared) for part in parts)], 4).flatten(0, 1)
