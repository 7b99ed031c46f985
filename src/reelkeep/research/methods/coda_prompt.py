"""CODA-Prompt for video."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.core.arrays import Pixels, State
from reelkeep.core.results import Memory
from reelkeep.research.memory import VideoStore
from reelkeep.research.methods.prompt_pools import PromptPoolMethod
from reelkeep.research.methods.task import Task
from reelkeep.research.methods.video_replay import Mixture
from reelkeep.research.settings.prompts import CodaSettings


class CodaPrompt(PromptPoolMethod[CodaSettings]):
    """CODA-Prompt (Smith et al., 2023): key and value prefixes, summed from components.

    Each task adds components and freezes the earlier ones. It stores no clip.
    """

    settings_type = CodaSettings
    pool: "ComponentPool"

    def learn(self, task: Task) -> None:
        s = self.settings
        if not task.index:
            self.pool = ComponentPool()
        layers = min(s.prompt_layers, self.backbone.layers)
        with task.seeded("pool", self.device):
            share = self.pool.grow(layers, s.components, s.prompt_length, self.shape.width)
        self.train_on(task, Mixture(task, VideoStore(), self.shape.frames), share.to(self.device))

    def encode(self, queries: Tensor, frames: Pixels | Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone.encode(frames, prefixes=self.pool(queries))
        if not torch.is_grad_enabled():
            return features, features.new_zeros(())
        return features, self.settings.orthogonality * self.pool.overlap()

    def memory(self) -> Memory:
        return Memory(semantic=sum(values.nbytes for values in self.pool.parameters()))

    def load_state(self, state: State) -> None:
        super().load_state(state)
        arrays, names = state["prompts"], ("keys", "attention", "prompts")
        self.pool = ComponentPool()
        for task in range(len(arrays) // len(names)):
            share = (torch.tensor(arrays[f"tasks.{task}.{name}"]) for name in names)
            self.pool.tasks.append(Components(*share))
        self.pool.to(self.device)


class ComponentPool(nn.Module):
    """CODA-Prompt's pool, which gives a weighted sum of all prompt components.

    Each weight is the cosine between a component's key and the query times its attention vector.
    """

    def __init__(self) -> None:
        super().__init__()
        self.tasks = nn.ModuleList()

    def grow(self, layers: int, components: int, length: int, width: int) -> "Components":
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


class Components(nn.Module):
    """One task's share of CODA-Prompt's pool. Each tensor is (layers, components, values)."""

    def __init__(self, keys: Tensor, attention: Tensor, prompts: Tensor) -> None:
        super().__init__()
        self.keys = nn.Parameter(keys)
        self.attention = nn.Parameter(attention)
        self.prompts = nn.Parameter(prompts)
