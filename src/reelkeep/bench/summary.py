"""Runs as a table: a row a method or variant, with the mean and spread over seeds."""

from collections.abc import Sequence
from statistics import fmean

from reelkeep.bench.figures import formula_applies, mean_and_spread
from reelkeep.bench.runner import Run
from reelkeep.core.text import byte_size

HEADER = ("method", "final %", "avg. incremental %", "forgetting", "memory", "by paper", "seconds")
TEXT_HEADER = ("method", "final %", "zero-shot %", "selector %")


def text_rows(runs: Sequence[Run]) -> list[list[str]]:
    """For the methods that read class names."""
    rows = []
    for name, own in _by_name([r for r in runs if r.zero_shot_accuracy is not None]).items():
        keys = "final_accuracy", "zero_shot_accuracy", "selector_accuracy"
        columns = ([getattr(run, key) for run in own] for key in keys)
        rows.append([name, *("-" if None in each else mean_and_spread(each) for each in columns)])
    return rows


def _by_name(runs: Sequence[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.name, []).append(run)
    return groups


def summary_rows(runs: Sequence[Run]) -> list[list[str]]:
    rows = []
    for name, own in _by_name(runs).items():
        total, paper = (fmean(run.memory[part] for run in own) for part in ("total", "paper"))
        rows.append(
            [
                name,
                mean_and_spread([run.final_accuracy for run in own]),
                mean_and_spread([run.average_incremental_accuracy for run in own]),
                mean_and_spread([run.backward_forgetting for run in own]),
                byte_size(total),
                byte_size(paper) if formula_applies(own[0].method, total, paper) else "-",
                f"{fmean(run.seconds for run in own):.1f}",
            ]
        )
    return rows
