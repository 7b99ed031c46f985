"""Metrics of a run. Row i of a matrix holds the accuracies on tasks 0 to i after task i."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

Matrix = Sequence[Sequence[float]]


def step_accuracies(matrix: Matrix, weights: Sequence[int]) -> list[float]:
    """Accuracy after each task. With test clips as `weights`, it is over all clips seen so far."""
    return [float(np.average(row, weights=weights[: len(row)])) for row in matrix]


def backward_forgetting(matrix: Matrix, weights: Sequence[int]) -> float:
    """The mean, over all tasks but the last, of accuracy when learned minus accuracy at the end."""
    drops = [matrix[task][task] - matrix[-1][task] for task in range(len(matrix) - 1)]
    return float(np.average(drops, weights=weights[:-1])) if drops else 0.0


def average_accuracy(matrix: Matrix, weights: Sequence[int] | None = None) -> float:
    """The mean of the tasks' accuracies at the end. vCLIMB's `weights` are their class counts."""
    return float(np.average(matrix[-1], weights=weights))


def average_incremental_accuracy(matrix: Matrix, test_clips: Sequence[int]) -> float:
    """TCD's: the mean of the step accuracies, the base step included."""
    return float(np.mean(step_accuracies(matrix, test_clips)))


def confusions(truth: Sequence[str], guesses: Sequence[str]) -> list[tuple[str, str, int]]:
    """(true class, predicted class, clips) for each cell that is not zero, right ones included."""
    cells = Counter(zip(truth, guesses, strict=True))
    return [(true, guess, count) for (true, guess), count in sorted(cells.items())]
