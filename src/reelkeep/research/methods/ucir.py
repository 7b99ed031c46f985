"""UCIR on frozen features and the shared head."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize, one_hot

from reelkeep.core.arrays import Ints
from reelkeep.research.methods.distilling import Batch, DistillingMethod
from reelkeep.research.methods.task import Task
from reelkeep.research.nn.head import CosineClassifier, Head
from reelkeep.research.settings.features import UcirSettings


class Ucir(DistillingMethod[UcirSettings]):
    """UCIR (Hou et al., 2019): a cosine classifier, distilled embeddings, and a ranking margin."""

    settings_type = UcirSettings
    classifier_type = CosineClassifier

    def train_task(self, task: Task, old: Head | None, rows: Ints) -> None:
        with torch.no_grad():  # Initialise each new class's weights to its mean embedding.
            for label in np.flatnonzero(task.earlier_clips == 0):
                own = self.directions(task, np.flatnonzero(task.labels == label))
                self.head.classifier.weight[label] = normalize(own.mean(0), dim=0)
        super().train_task(task, old, rows)

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        old, classifier = batch.old_logits.shape[1], self.head.classifier
        new = batch.logits.shape[1] - old
        drift = 1 - cosine_similarity(batch.embeddings, batch.old_embeddings).mean()
        weight: float = self.settings.distillation * (old / max(new, 1)) ** 0.5

        # A clip of an old class must beat the new classes that come nearest by a margin.
        assert isinstance(classifier, CosineClassifier)
        cosines, is_old = classifier.cosines(batch.embeddings), batch.labels < old
        own = (cosines * one_hot(batch.labels, old + new)).sum(1, keepdim=True)
        rivals = cosines[:, old:].topk(min(self.settings.hard_negatives, new)).values
        shortfall = (self.settings.margin - own + rivals).relu().sum(1)
        return action + weight * drift + (shortfall * is_old).sum() / is_old.sum().clamp(min=1)
