"""BiC on frozen features and the shared head. Its form on TSN shares the loss and correction."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints, in_chunks
from reelkeep.research.methods.distilling import Batch, DistillingMethod
from reelkeep.research.methods.task import Task
from reelkeep.research.nn.head import GrowingClassifier, Head
from reelkeep.research.settings.features import BicSettings

# The weight of an L2 penalty on the correction. A few held-out clips are often separable, and would
# drive it to infinity.
PULL_TO_NO_CORRECTION = 1e-3


class Bic(DistillingMethod[BicSettings]):
    """BiC (Wu et al., 2019): distillation, then a correction of the bias towards new classes.

    The correction is a scale and a shift of the new classes' logits, fitted on held-out clips.
    """

    settings_type = BicSettings

    def loss_against_old(self, batch: Batch, action: Tensor) -> Tensor:
        return bic_loss(action, batch.logits, batch.old_logits, self.settings.temperature)

    def train_task(self, task: Task, old: Head | None, rows: Ints) -> None:
        known = int(np.count_nonzero(task.earlier_clips))
        if old is None or known == task.class_count:
            super().train_task(task, old, rows)
            return
        labels, slots = self.all_labels(task), self.settings.budget(self.shape.frames).exemplars
        count = max(round(self.settings.held_out * slots), 1)
        trained, held_out = hold_out(task, labels, count)
        super().train_task(task, old, trained)
        with torch.no_grad():
            embeddings = [
                self.embed(
                    self.head, task.features(r[r < len(task)]), r[r >= len(task)] - len(task)
                )
                for r in in_chunks(held_out)
            ]
            logits = self.head.classifier(torch.cat(embeddings))
        correct_bias(self.head.classifier, logits, labels[held_out], known)


def bic_loss(action: Tensor, logits: Tensor, before: Tensor, temperature: float) -> Tensor:
    """Mix distillation and classification, by the old classes' share of all classes.

    `action` is the classification loss, and `before` the old model's logits (clips, old classes).
    """
    old = before.shape[1]
    distilled = cross_entropy(logits[:, :old] / temperature, (before / temperature).softmax(1))
    share = old / logits.shape[1]
    return share * distilled + (1 - share) * action if share < 1 else (distilled + action) / 2


def hold_out(task: Task, labels: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the rows to train on, and `count` rows per class for the correction.

    A class with no more than that uses them for both.
    """
    with task.seeded("held out", torch.device("cpu")) as random:
        by_class = [random.permutation(np.flatnonzero(labels == c)) for c in np.unique(labels)]
    trained = np.concatenate([rows[count:] if len(rows) > count else rows for rows in by_class])
    return trained, np.sort(np.concatenate([rows[:count] for rows in by_class]))


def correct_bias(classifier: GrowingClassifier, logits: Tensor, labels: Ints, known: int) -> None:
    """Fit a scale and a shift for the new classes' logits, and fold them into their rows."""
    logits, targets = logits.cpu().double(), torch.tensor(labels, dtype=torch.int64)
    correction = torch.zeros(2, dtype=torch.float64, requires_grad=True)  # log scale, shift
    optimiser = torch.optim.LBFGS([correction], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        new = correction[0].exp() * logits[:, known:] + correction[1]
        fit = cross_entropy(torch.cat([logits[:, :known], new], 1), targets)
        total = fit + PULL_TO_NO_CORRECTION * correction.square().sum()
        total.backward()
        return total.detach()

    optimiser.step(loss)
    with torch.no_grad():
        scale, shift = float(correction[0].exp()), float(correction[1])
        classifier.weight[known:] *= scale
        classifier.bias[known:] = scale * classifier.bias[known:] + shift
