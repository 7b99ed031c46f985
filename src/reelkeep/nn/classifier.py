"""Classifiers that gain and lose classes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

NEAR_ZERO = 2e-5
INITIAL_SCALE = 16.0


class GrowingClassifier(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.weight = nn.Parameter(torch.empty(0, width))
        self.bias = nn.Parameter(torch.empty(0))

    def grow(self, classes: int) -> None:
        """Add rows until there are `classes`. Existing rows keep their values."""
        rows = NEAR_ZERO * torch.randn(classes - len(self.bias), self.weight.shape[1])
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), rows.to(self.weight)]))
        self.bias = nn.Parameter(functional.pad(self.bias.detach(), (0, len(rows))))

    def remove(self, label: int) -> None:
        others = [row for row in range(len(self.bias)) if row != label]
        self.weight = nn.Parameter(self.weight.detach()[others])
        self.bias = nn.Parameter(self.bias.detach()[others])

    def forward(self, embedding: Tensor) -> Tensor:
        return functional.linear(self.dropout(embedding), self.weight, self.bias)


class CosineClassifier(GrowingClassifier):
    """Logits are cosines times one learned scale: no class can win by the size of its weights."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.scale = nn.Parameter(torch.tensor([INITIAL_SCALE]))

    def cosines(self, embedding: Tensor) -> Tensor:
        return functional.normalize(embedding) @ functional.normalize(self.weight).T

    def forward(self, embedding: Tensor) -> Tensor:
        return self.scale * self.cosines(self.dropout(embedding))
