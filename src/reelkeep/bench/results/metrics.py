"""Metrics of a run. Row i of a matrix holds the accuracies on tasks 0 to i after task i."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

Matrix = Sequence[Sequence[float]]


def step_accuracies(matrix: Matrix, weights: Sequence[int]) -> list[float]:
    """Return the accuracy after each task.

    With test clip counts as `weights`, it is the accuracy over the clips of all tasks so far.
    """
    return [float(np.average(row, weights=weights[: len(row)])) for row in matrix]


def backward_forgetting(matrix: Matrix, weights: Sequence[int]) -> float:
    """Return accuracy when learned minus final accuracy, averaged over all tasks but the last."""
    drops = [matrix[task][task] - matrix[-1][task] for task in range(len(matrix) - 1)]
    return float(np.average(drops, weights=weights[:-1])) if drops else 0.0


def average_accuracy(matrix: Matrix, weights: Sequence[int] | None = None) -> float:
    """Return the mean of the tasks' final accuracies. vCLIMB weights them by class count."""
    return float(np.average(matrix[-1], weights=weights))


def average_incremental_accuracy(matrix: Matrix, test_clips: Sequence[int]) -> float:
    """Return TCD's metric: the mean of the step accuracies, including the base step."""
    return float(np.mean(step_accuracies(matrix, test_clips)))


def confusions(truth: Sequence[str], guesses: Sequence[str]) -> list[tuple[str, str, int]]:
    """Return the confusion matrix's non-zero cells as (true class, predicted class, clips)."""
    cells = Counter(zip(truth, guesses, strict=True))
    return [(true, guess, count) for (true, guess), count in sorted(cells.items())]
