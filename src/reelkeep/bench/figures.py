"""How figures are stated, in the terminal and in the report alike. It must load no torch."""

from collections.abc import Sequence
from statistics import fmean, stdev


def spread(values: Sequence[float]) -> float | None:
    """The sample standard deviation, which one value does not have."""
    return stdev(values) if len(values) > 1 else None


def mean_and_spread(values: Sequence[float], digits: int = 1) -> str:
    mean, deviation = f"{fmean(values):z.{digits}f}", spread(values)
    return mean if deviation is None else f"{mean} ± {deviation:.{digits}f}"


def formula_applies(method: str, total: float, paper: float) -> bool:
    """The paper's memory formula counts exemplars and prompts. Its zero says nothing of a method
    that keeps only other things, as gist does, or of a FILE.py:CLASS that does not work it out."""
    return paper > 0 or (total == 0 and ":" not in method)
