"""Runs as rows of the paper's tables."""

from collections.abc import Sequence

from reelkeep.bench.figures import mean_and_spread
from reelkeep.bench.runner import Run

HEADER = ("method", "metric", "ours %", "published %", "source")


def beside_published(runs: Sequence[Run], metric: str) -> tuple[Sequence[str], list[list[str]]]:
    """A header and a row a name. Ours is measured as the published figure was, else by `metric`."""
    rows = []
    for name in dict.fromkeys(run.name for run in runs):
        own = [run for run in runs if run.name == name]
        figure = own[0].published or {"metric": metric, "accuracy": "-", "source": "-"}
        ours = mean_and_spread([getattr(run, figure["metric"]) for run in own])
        rows.append([name, figure["metric"], ours, str(figure["accuracy"]), figure["source"]])
    return HEADER, rows
