"""BiC's correction of the bias towards the newest classes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelkeep.core.arrays import Ints
from reelkeep.methods.task import Task
from reelkeep.nn.classifier import GrowingClassifier

# The weight of an L2 penalty on the correction. A few held-out clips are often separable, and would
# drive it to infinity.
PULL_TO_NO_CORRECTION = 1e-3


def hold_out(task: Task, labels: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the rows to train on, and `count` rows per class for the correction.

    A class with no more than that uses them for both.
    """
    with task.seeded("held out", torch.device("cpu")) as random:
        by_class = [random.permutation(np.flatnonzero(labels == c)) for c in np.unique(labels)]
    trained = np.concatenate([rows[count:] if len(rows) > count else rows for rows in by_class])
    return trained, np.sort(np.concatenate([rows[:count] for rows in by_class]))


def correct(classifier: GrowingClassifier, logits: Tensor, labels: Ints, known: int) -> None:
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
