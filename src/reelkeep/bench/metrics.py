"""Metrics of a run. Row i of a matrix holds the accuracies on tasks 0 to i after task i."""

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
