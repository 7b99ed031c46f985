"""Prompt pools, which choose each clip's prompts from that clip's query alone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.nn.time import one_hot


class KeyedPool(nn.Module):
    """L2P's pool (Wang et al., 2022): concatenates the `top` prompts with the nearest keys."""

    def __init__(self, size: int, length: int, top: int, width: int) -> None:
        super().__init__()
        self.top = top
        self.keys = nn.Parameter(2 * torch.rand(size, width) - 1)
        self.prompts = nn.Parameter(2 * torch.rand(size, length, width) - 1)

    def forward(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return prompts (clips, top x length, width) and their keys' mean cosine distance."""
        cosines = normalize(queries) @ normalize(self.keys).T
        chosen = one_hot(cosines.topk(self.top).indices, len(self.keys))  # (clips, top, size)
        prompts = torch.einsum("cts,slw->ctlw", chosen, self.prompts).flatten(1, 2)
        return prompts, ((1 - cosines) * chosen.sum(1)).sum(1).mean()


class Components(nn.Module):
    """One task's share of CODA-Prompt's pool. Each tensor is (layers, components, values)."""

    def __init__(self, keys: Tensor, attention: Tensor, prompts: Tensor) -> None:
        super().__init__()
        self.keys = nn.Parameter(keys)
        self.attention = nn.Parameter(attention)
        self.prompts = nn.Parameter(prompts)


class ComponentPool(nn.Module):
    """CODA-Prompt's pool (Smith et al., 2023): a weighted sum of all prompt components.

    Each weight is the cosine between a component's key and the query times its attention vector.
    """

    def __init__(self) -> None:
        super().__init__()
        self.tasks = nn.ModuleList()

    def grow(self, layers: int, components: int, length: int, width: int) -> Components:
        """Freeze the old components and add a task's new ones, orthogonal if the width allows."""
        sizes = {"keys": width, "attention": width, "prompts": length * width}
        new = {}
        for name, size in sizes.items():
            rows = torch.randn(layers, components, size)
            if self.tasks:
                rows = torch.cat([self._all(name).detach().cpu(), rows], 1)
            if rows.shape[1] <= size:
                rows = torch.linalg.qr(rows.mT).Q.mT
            new[name] = normalize(rows[:, -components:], dim=2).contiguous()
        self.tasks.requires_grad_(False).append(share := Components(**new))
        return share

    def forward(self, queries: Tensor) -> Tensor:
        """Return key and value prefixes: (clips, layers, 2, length / 2, width)."""
        attended = normalize(queries[:, None, None] * self._all("attention"), dim=3)
        weights = (attended * normalize(self._all("keys"), dim=2)).sum(3)
        prompts = torch.einsum("clm,lmv->clv", weights, self._all("prompts"))
        return prompts.reshape(*prompts.shape[:2], 2, -1, queries.shape[1])

    def overlap(self) -> Tensor:
        """Return the penalty for keys, attention vectors and prompts that are not orthonormal."""
        grams = [rows @ rows.mT for rows in map(self._all, ("keys", "attention", "prompts"))]
        identity = torch.eye(grams[0].shape[1], device=grams[0].device)
        return (torch.stack(grams) - identity).square().mean((2, 3)).sum()

    def _all(self, name: str) -> Tensor:
        return torch.cat([getattr(share, name) for share in self.tasks], 1)
