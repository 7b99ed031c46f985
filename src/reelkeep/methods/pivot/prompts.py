"""PIVOT's prompts, their selector, and the forward pass that uses both."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.backbones.backbone import Backbone
from reelkeep.core.arrays import Arrays, Ints
from reelkeep.methods.pivot.no_prompts import NearestText
from reelkeep.nn.layers import INIT_STD


class TaskPrompts(nn.Module):
    def __init__(self, spatial: Tensor, temporal: Tensor) -> None:
        super().__init__()
        self.spatial = nn.Parameter(spatial)  # (tokens, the backbone's width)
        self.temporal = nn.Parameter(temporal)  # (tokens, the text's width)


def draw_prompts(tokens: int, width: int, like: Tensor | None) -> Tensor:
    """Initialise prompts as noise, or as noisy copies of the class token `like`.

    Copies at first give the class token's output, and the noise lets them diverge in training.
    """
    noise = INIT_STD * torch.randn(tokens, width)
    return noise if like is None else like + like.std() * noise


class PromptBank(nn.Module):
    """The prompts of all tasks. `owners` maps each class to its task's index in `tasks`."""

    def __init__(self) -> None:
        super().__init__()
        self.tasks = nn.ModuleList()
        self.owners: Ints = np.empty(0, np.int32)

    def grow(self, classes: int, own: TaskPrompts) -> None:
        """Add prompts, for the classes that have none yet."""
        added = classes - len(self.owners)
        self.owners = np.pad(self.owners, (0, added), constant_values=len(self.tasks))
        self.tasks.append(own)

    def select(self, similarities: Tensor) -> Ints:
        """Return each clip's task: the one that owns the most similar class name."""
        return np.take(self.owners, similarities.argmax(1).tolist())

    def of(self, tasks: Ints) -> tuple[Tensor, Tensor]:
        """Return the spatial and the temporal prompts of each of `tasks`."""
        spatial, temporal = (
            torch.stack([self.tasks[task].get_parameter(name) for task in tasks.tolist()])
            for name in ("spatial", "temporal")
        )
        return spatial, temporal

    def remove_class(self, label: int) -> None:
        """Remove a class, and its task's prompts if no other class uses them."""
        used, owners = np.unique(np.delete(self.owners, label), return_inverse=True)
        self.tasks = nn.ModuleList(self.tasks[task] for task in used.tolist())
        self.owners = owners.astype(np.int32)

    def arrays(self) -> Arrays:
        spatial, temporal = (p.detach().cpu().numpy() for p in self.of(np.arange(len(self.tasks))))
        return {"spatial": spatial, "temporal": temporal, "owners": self.owners}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        bank = cls()
        bank.owners = arrays["owners"]
        for spatial, temporal in zip(arrays["spatial"], arrays["temporal"], strict=True):
            bank.tasks.append(TaskPrompts(torch.tensor(spatial), torch.tensor(temporal)))
        return bank.requires_grad_(False)


class TwoPasses(nn.Module):
    """PIVOT's Algorithm 2: select prompts from the plain `features`, then encode with them."""

    def __init__(self, classify: NearestText, bank: PromptBank, backbone: Backbone) -> None:
        super().__init__()
        self.classify = classify
        self.bank = bank
        self.backbone = backbone

    def forward(self, features: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        similarities, _ = self.classify(features)
        spatial, temporal = self.bank.of(self.bank.select(similarities))
        logits, clips = self.classify(self.backbone.encode(frames, prompts=spatial), temporal)
        return logits, clips
