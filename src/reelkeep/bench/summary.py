"""Runs as a table: a row a method or variant, with the mean and spread over seeds."""

from collections.abc import Sequence
from statistics import fmean, stdev

from reelkeep.bench.runner import Run
from reelkeep.core.text import byte_size

HEADER = ("method", "final %", "avg. incremental %", "forgetting", "memory", "by paper", "seconds")


def mean_and_spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def summary_rows(runs: Sequence[Run]) -> list[list[str]]:
    rows = []
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.name, []).append(run)
    for name, own in groups.items():
        rows.append(
            [
                name,
                mean_and_spread([run.final_accuracy for run in own]),
                mean_and_spread([run.average_incremental_accuracy for run in own]),
                mean_and_spread([run.backward_forgetting for run in own]),
                byte_size(fmean(run.memory["total"] for run in own)),
                byte_size(fmean(run.memory["paper"] for run in own)),
                f"{fmean(run.seconds for run in own):.1f}",
            ]
        )
    return rows
