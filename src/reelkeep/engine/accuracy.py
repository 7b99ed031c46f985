"""Accuracy, in percent."""

from collections import Counter
from collections.abc import Sequence


def accuracy(truth: Sequence[str], guesses: Sequence[str]) -> float:
    return 100 * sum(a == b for a, b in zip(truth, guesses, strict=True)) / len(truth)


def accuracy_by_class(truth: Sequence[str], guesses: Sequence[str]) -> dict[str, float]:
    right = Counter(a for a, b in zip(truth, guesses, strict=True) if a == b)
    return {name: 100 * right[name] / count for name, count in sorted(Counter(truth).items())}
