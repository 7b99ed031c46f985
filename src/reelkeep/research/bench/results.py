"""A bench's results: the schema of results.json, a run's metrics, and tables of runs.

A table has one row per method or variant, with the mean and the spread over seeds. Nothing here
loads torch.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from reelkeep.core.text import byte_size

Matrix = Sequence[Sequence[float]]
"""Row i holds the accuracies on tasks 0 to i after task i."""

Count = Annotated[int, Field(ge=0, lt=2**63)]
Size = Annotated[float, Field(ge=0, lt=2**63)]
Percent = Annotated[float, Field(ge=0, le=100.001)]  # A mean may round to just above 100.
Points = dict[
    Literal["dense", "sparse", "learned", "random", "before", "after"], list[tuple[float, float]]
]

Metric = Literal[
    "final_accuracy",
    "average_incremental_accuracy",
    "average_accuracy",
    "average_accuracy_unweighted",
]

HEADER = (
    "method",
    "final %",
    "avg. incremental %",
    "forgetting",
    "memory",
    "by paper",
    "parameters",
    "seconds",
)

TEXT_HEADER = ("method", "final %", "zero-shot %", "selector %")
# Only a description of these systems is known, so every table marks them as our guess.
GUESSED = ("st-prompt", "hce", "stsp")
HOLDS, FAILS, WITHIN_SPREAD = "holds", "does not hold", "within the spread"
PUBLISHED_HEADER = ("method", "metric", "ours %", "published %", "source")


class Part(BaseModel):
    """A part of results.json. Keys that a later release may add are ignored."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class MemoryFigures(Part):
    episodic: Count = 0
    semantic: Count = 0
    retrieval: Count = 0
    statistics: Count = 0
    total: Count
    paper: Count


class PublishedFigure(Part):
    accuracy: Percent
    metric: Metric
    memory_mib: Size | None = None
    source: str


class Parameters(Part):
    predictor: Count
    retrieval: Count
    prompts: Count

    @property
    def total(self) -> int:
        return self.predictor + self.retrieval + self.prompts


class Distances(Part):
    task: Count
    clips: Count = 0
    upsampled: Size
    learned: Size
    random: Size | None


class Diagnostics(Part):
    parameters: Parameters | None = None
    distances: list[Distances] = []
    fresh_prompt: bool = False  # Without it, the random prompt is the one that training began with.
    tsne: dict[Literal["retrieval", "prompt"], Points] | None = {}


class Run(Part):
    """One method on one seed. `seconds` leaves out the encoding of clips."""

    name: str = ""
    method: str
    preset: str
    seed: Count
    class_order: list[str] = []
    task_sizes: list[Count] = Field(min_length=1)
    test_clips: list[Count] = []
    accuracy_matrix: list[list[Percent]]
    step_accuracies: list[Percent]
    final_accuracy: Percent
    average_accuracy: Percent | None = None
    average_accuracy_unweighted: Percent | None = None
    average_incremental_accuracy: Percent
    backward_forgetting: float = Field(ge=-100.001, le=100.001)
    per_class: dict[str, Percent] = {}
    confusions: list[tuple[str, str, Annotated[Count, Field(gt=0)]]] = []
    memory: MemoryFigures
    memory_by_task: list[MemoryFigures] = []
    seconds: Size
    settings: dict[str, Any]
    published: PublishedFigure | None = None
    diagnostics: Annotated[Diagnostics, BeforeValidator(lambda v: v or {})] = Diagnostics()
    fingerprint: str = ""
    backbone: str | None = None
    selector_accuracy: Percent | None = None
    zero_shot_accuracy: Percent | None = None

    @property
    def title(self) -> str:
        return (self.name or self.method) + " (our guess)" * (self.method in GUESSED)

    def beside(self, published: dict[str, Any] | None) -> Self:
        """Return this run with the paper's figure that it is compared with."""
        return self.model_copy(update={"published": published and PublishedFigure(**published)})

    @model_validator(mode="after")
    def _fits_its_tasks(self) -> Self:
        tasks = len(self.task_sizes)
        if [len(row) for row in self.accuracy_matrix] != list(range(1, tasks + 1)):
            raise ValueError("accuracy_matrix does not fit task_sizes")
        if len(self.step_accuracies) != tasks or len(self.memory_by_task) not in (0, tasks):
            raise ValueError("step_accuracies or memory_by_task does not fit task_sizes")
        return self


class Ablation(Part):
    title: str
    source: str
    left_out: list[str] = []


class Reproduction(Part):
    paper: Literal["essential"]
    synthetic: bool


class Setup(Part):
    data: str
    backbone: str | None = None
    device: str | None = None
    protocol: str | None = None
    ablation: Ablation | None = None
    reproduction: Reproduction | None = None
    metric: Metric = "average_incremental_accuracy"
    departures: list[str] = []
    code_differences: list[str] = []
    warnings: list[str] = []
    clips: dict[str, Count | None] = {}


class ResultsFile(Part):
    settings: Setup
    versions: dict[str, str]
    runs: list[Run] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_one_bench(self) -> Self:
        if len({len(run.task_sizes) for run in self.runs}) > 1:
            raise ValueError("the runs differ in their number of tasks")
        for run in self.runs:
            for metric in self.settings.metric, run.published and run.published.metric:
                if metric and getattr(run, metric) is None:
                    raise ValueError(f"a run has no {metric}")
        return self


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


def text_rows(runs: Sequence[Run]) -> list[list[str]]:
    """Return the rows under TEXT_HEADER, for the methods that use a text encoder."""
    rows = []
    for name, own in _by_name([r for r in runs if r.zero_shot_accuracy is not None]).items():
        keys = "final_accuracy", "zero_shot_accuracy", "selector_accuracy"
        columns = ([getattr(run, key) for run in own] for key in keys)
        rows.append([name, *("-" if None in each else mean_and_spread(each) for each in columns)])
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


def spread(values: Sequence[float]) -> float | None:
    """Return the sample standard deviation, or None for a single value."""
    return stdev(values) if len(values) > 1 else None


def verdict(higher: Sequence[float], lower: Sequence[float]) -> str:
    """Judge the claim that one row's seeds have a higher mean than another's.

    The gap must exceed both rows' standard deviations, so a single seed shows nothing.
    """
    gap, ours, theirs = fmean(higher) - fmean(lower), spread(higher), spread(lower)
    if ours is None or theirs is None or abs(gap) <= max(ours, theirs):
        return WITHIN_SPREAD
    return HOLDS if gap > 0 else FAILS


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


def _by_name(runs: Sequence[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.title, []).append(run)
    return groups
