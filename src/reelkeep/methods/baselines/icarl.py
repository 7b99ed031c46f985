"""iCaRL (Rebuffi et al., 2017): sigmoid distillation, herding, and the nearest exemplar mean."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reelkeep.methods.baselines import losses
from reelkeep.methods.baselines.distilling import Batch, DistillingMethod
from reelkeep.methods.settings.baselines import BaselineSettings
from reelkeep.nn.classifier import INITIAL_SCALE
from reelkeep.nn.head import Head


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


class Icarl(DistillingMethod[BaselineSettings]):
    settings_type = BaselineSettings

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        return losses.icarl(action, batch.logits, batch.old_logits)

    @torch.no_grad()
    def predictor(self) -> nn.Module:
        labels = self.exemplars.labels
        classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
        means = [normalize(self.head.embed(*self.stored(rows))).mean(0) for rows in classes]
        return NearestExemplarMean(self.head, torch.stack(means))
