"""Runs as tables, with one row per method or variant and the mean and spread over seeds."""

from collections.abc import Sequence
from statistics import fmean, stdev

from reelkeep.bench.results.schema import Run
from reelkeep.core.text import byte_size

HEADER = (
    *("method", "final %", "avg. incremental %", "forgetting"),
    *("memory", "by paper", "parameters", "seconds"),
)
TEXT_HEADER = ("method", "final %", "zero-shot %", "selector %")
PUBLISHED_HEADER = ("method", "metric", "ours %", "published %", "source")


def spread(values: Sequence[float]) -> float | None:
    """Return the sample standard deviation, or None for a single value."""
    return stdev(values) if len(values) > 1 else None


def mean_and_spread(values: Sequence[float], digits: int = 1) -> str:
    mean, deviation = f"{fmean(values):z.{digits}f}", spread(values)
    return mean if deviation is None else f"{mean} ± {deviation:.{digits}f}"


def formula_applies(method: str, total: float, paper: float) -> bool:
    """Return whether the paper's memory formula is meaningful for a method.

    It counts exemplars and prompts. A zero says nothing about a method that stores only other
    things, as gist does, or about a custom method that does not compute it.
    """
    return paper > 0 or (total == 0 and ":" not in method)


def trained_parameters(runs: Sequence[Run]) -> float | None:
    """Return the mean number of trained parameters, if the runs have recorded it."""
    known = [each.total for run in runs if (each := run.diagnostics.parameters)]
    return fmean(known) if known else None


def text_rows(runs: Sequence[Run]) -> list[list[str]]:
    """Return the rows under TEXT_HEADER, for the methods that use a text encoder."""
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
        total, paper = (
            fmean(getattr(run.memory, part) for run in own) for part in ("total", "paper")
        )
        rows.append(
            [
                name,
                mean_and_spread([run.final_accuracy for run in own]),
                mean_and_spread([run.average_incremental_accuracy for run in own]),
                mean_and_spread([run.backward_forgetting for run in own]),
                byte_size(total),
                byte_size(paper) if formula_applies(own[0].method, total, paper) else "-",
                "-" if (count := trained_parameters(own)) is None else f"{count:,.0f}",
                f"{fmean(run.seconds for run in own):.1f}",
            ]
        )
    return rows


def beside_published(runs: Sequence[Run], metric: str) -> tuple[Sequence[str], list[list[str]]]:
    """Return a header and one row per method or variant, comparing it with the paper.

    Each row uses the metric of its published figure, or `metric` if it has none.
    """
    rows = []
    for name, own in _by_name(runs).items():
        figure = own[0].published
        shown = figure.metric if figure else metric
        ours = mean_and_spread([getattr(run, shown) for run in own])
        theirs = [str(figure.accuracy), figure.source] if figure else ["-", "-"]
        rows.append([name, shown, ours, *theirs])
    return PUBLISHED_HEADER, rows
