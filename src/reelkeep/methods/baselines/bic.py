"""BiC (Wu et al., 2019): distillation, then a correction of the bias towards the new classes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints, in_chunks
from reelkeep.methods.baselines.distilling import Batch, DistillingMethod
from reelkeep.methods.settings.baselines import BicSettings
from reelkeep.methods.task import Task
from reelkeep.nn.head import Head

# The weight of an L2 penalty on the correction. A few held-out clips are often separable, and would
# drive it to infinity.
PULL_TO_NO_CORRECTION = 1e-3


class Bic(DistillingMethod[BicSettings]):
    settings_type = BicSettings

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        old, heat = batch.old_logits.shape[1], self.settings.temperature
        distilled = cross_entropy(
            batch.logits[:, :old] / heat, (batch.old_logits / heat).softmax(1)
        )
        share = old / batch.logits.shape[1]
        return share * distilled + (1 - share) * action if share < 1 else (distilled + action) / 2

    def train_task(self, task: Task, old: Head | None, rows: Ints) -> None:
        known = int(np.count_nonzero(task.earlier_clips))
        if old is None or known == task.class_count:
            super().train_task(task, old, rows)
            return
        labels = self.all_labels(task)
        count = max(
            round(self.settings.held_out * self.settings.budget(self.shape.frames).exemplars), 1
        )
        with task.seeded("held out", self.device) as random:
            by_class = [random.permutation(np.flatnonzero(labels == c)) for c in np.unique(labels)]
        # Hold out `count` clips per class. A class with no more than that uses them in both stages.
        super().train_task(
            task, old, np.concatenate([r[count:] if len(r) > count else r for r in by_class])
        )
        self._correct_bias(task, np.sort(np.concatenate([r[:count] for r in by_class])), known)

    def _correct_bias(self, task: Task, rows: Ints, known: int) -> None:
        """Fit a scale and a shift for the new classes' logits, and fold them into their rows."""
        classifier = self.head.classifier
        with torch.no_grad():
            embeddings = [
                self.embed(
                    self.head, task.features(r[r < len(task)]), r[r >= len(task)] - len(task)
                )
                for r in in_chunks(rows)
            ]
            logits = classifier(torch.cat(embeddings)).cpu().double()
        labels = torch.tensor(self.all_labels(task)[rows], dtype=torch.int64)
        correction = torch.zeros(2, dtype=torch.float64, requires_grad=True)  # log scale, shift
        optimiser = torch.optim.LBFGS([correction], max_iter=100, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            new = correction[0].exp() * logits[:, known:] + correction[1]
            fit = cross_entropy(torch.cat([logits[:, :known], new], 1), labels)
            total = fit + PULL_TO_NO_CORRECTION * correction.square().sum()
            total.backward()
            return total.detach()

        optimiser.step(loss)
        with torch.no_grad():
            scale, shift = float(correction[0].exp()), float(correction[1])
            classifier.weight[known:] *= scale
            classifier.bias[known:] = scale * classifier.bias[known:] + shift
