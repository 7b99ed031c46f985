"""ESSENTIAL's predictors, beyond the plain head."""

import numpy as np
import torch
from torch import Tensor, nn

from reelkeep.core.arrays import Ints
from reelkeep.methods.essential.bank import Retriever
from reelkeep.nn.head import Head


class WithStatistics(nn.Module):
    """Adds the head's logits, times `head_weight`, to those of the class statistics."""

    def __init__(self, head: nn.Module, statistics: nn.Module, head_weight: float) -> None:
        super().__init__()
        self.head, self.statistics, self.head_weight = head, statistics, head_weight

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits, embedding = self.statistics(features)
        return logits + self.head_weight * self.head(features)[0], embedding


class ThroughRetrieval(nn.Module):
    """Classifies what the global MR module retrieves from the steps in `frames` (Table 10)."""

    frames: Tensor

    def __init__(self, head: Head, retriever: Retriever, frames: Ints) -> None:
        super().__init__()
        self.head, self.retriever = head, retriever
        self.register_buffer("frames", torch.tensor(frames))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        sparse, frames = (
            self.head.place(features)[:, self.frames],
            self.frames.expand(len(features), -1),
        )
        embedding = self.head.embed(self.retriever(sparse, frames, np.zeros(len(features), int)))
        return self.head.classifier(embedding), embedding
