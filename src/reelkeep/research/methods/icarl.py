"""iCaRL on frozen features and the shared head. Its form on TSN shares the loss."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from reelkeep.research.methods.distilling import Batch, DistillingMethod
from reelkeep.research.nn.head import INITIAL_SCALE, Head
from reelkeep.research.settings.features import BaselineSettings


class Icarl(DistillingMethod[BaselineSettings]):
    """iCaRL (Rebuffi et al., 2017): sigmoid distillation, herding and the nearest exemplar mean."""

    settings_type = BaselineSettings

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        return icarl_loss(action, batch.logits, batch.old_logits)

    @torch.no_grad()
    def predictor(self) -> nn.Module:
        labels = self.exemplars.labels
        classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
        means = [normalize(self.head.embed(*self.stored(rows))).mean(0) for rows in classes]
        return NearestExemplarMean(self.head, torch.stack(means))


def icarl_loss(action: Tensor, logits: Tensor, before: Tensor) -> Tensor:
    """Add the binary cross-entropy with the old model's sigmoids to the classification loss.

    `action` is the classification loss, and `before` the old model's logits (clips, old classes).
    """
    on_old = logits[:, : before.shape[1]]
    distilled = binary_cross_entropy_with_logits(on_old, before.sigmoid(), reduction="sum")
    return action + distilled / len(on_old)


class NearestExemplarMean(nn.Module):
    means: Tensor

    def __init__(self, head: Head, means: Tensor) -> None:
        super().__init__()
        self.head = head
        self.register_buffer("means", normalize(means))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        embedding = normalize(self.head.embed(self.head.place(features)))
        # Among unit vectors the nearest has the largest cosine. The scale only spreads the scores.
        return INITIAL_SCALE * embedding @ self.means.T, embedding
