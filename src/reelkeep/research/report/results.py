"""Reading the results of one bench or several, with their runs grouped by name."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import DataError
from reelkeep.core.text import printable
from reelkeep.research.bench.files import FORMAT_VERSION, RESULTS
from reelkeep.research.bench.results import (
    PublishedFigure,
    ResultsFile,
    Run,
    Setup,
    formula_applies,
)

COMMON_METRIC = "average_incremental_accuracy"


@dataclass(frozen=True)
class Group:
    """The runs of one method or variant, one per seed. The first axis of its arrays is the seed."""

    index: int
    name: str
    runs: list[Run]

    @property
    def file_name(self) -> str:
        return for_file(self.index + 1, self.runs[0].name or self.name)

    @property
    def published(self) -> PublishedFigure | None:
        return self.runs[0].published

    @property
    def has_formula(self) -> bool:
        """Whether the paper's memory formula applies to this method."""
        return formula_applies(self.runs[0].method, self.memory("total"), self.memory("paper"))

    def values(self, key: str) -> list[Any]:
        return [value for run in self.runs if (value := getattr(run, key)) is not None]

    def memory(self, part: str) -> float:
        return float(np.mean([getattr(run.memory, part) for run in self.runs]))

    def of_class(self, name: str) -> list[float]:
        return [run.per_class[name] for run in self.runs if name in run.per_class]

    def distances(self, kind: str, task: int | None = None) -> list[float]:
        """Return each seed's retrieval distance on one task, or its mean over all tasks."""
        seeds = (
            [getattr(row, kind) for row in run.diagnostics.distances if task in (None, row.task)]
            for run in self.runs
        )
        return [float(np.mean(own)) for own in seeds if own and None not in own]

    @cached_property
    def matrices(self) -> Floats:
        """The accuracy matrices (seeds, after task, on task), with NaN for tasks still to come."""
        tasks = len(self.runs[0].task_sizes)
        rows = (row for run in self.runs for row in run.accuracy_matrix)
        padded = [row + [np.nan] * (tasks - len(row)) for row in rows]
        return np.array(padded).reshape(-1, tasks, tasks)

    @cached_property
    def confusions(self) -> Counter[tuple[str, str]]:
        """Test clips by true and predicted class, summed over seeds."""
        cells: Counter[tuple[str, str]] = Counter()
        for run in self.runs:
            for truth, guess, count in run.confusions:
                cells[truth, guess] += count
        return cells

    @cached_property
    def clips(self) -> Counter[str]:
        """Test clips by true class, summed over seeds."""
        totals: Counter[str] = Counter()
        for (truth, _), count in self.confusions.items():
            totals[truth] += count
        return totals

    @cached_property
    def mistakes(self) -> list[tuple[str, str]]:
        """The confusions of two different classes, the most frequent first."""
        wrong = (pair for pair in self.confusions if pair[0] != pair[1])
        return sorted(wrong, key=lambda pair: (-self.confusions[pair], pair))


@dataclass(frozen=True)
class Results:
    setup: Setup
    versions: dict[str, str]
    groups: list[Group]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def tasks(self) -> range:
        return range(1, len(self.groups[0].runs[0].task_sizes) + 1)

    @cached_property
    def classes(self) -> list[str]:
        """The class names, hardest first by their mean accuracy over all runs."""
        runs = self.runs
        means = {
            name: np.mean([run.per_class[name] for run in runs if name in run.per_class])
            for name in {name for run in runs for name in run.per_class}
        }
        return sorted(means, key=lambda name: (means[name], name))


def read_results(*folders: Path) -> Results:
    distinct = {folder.resolve(): folder for folder in folders}.values()
    file = _combined({folder: _parse(folder / RESULTS) for folder in distinct})
    named: dict[str, list[Run]] = {}
    for run in file.runs:
        named.setdefault(run.title, []).append(run)
    groups = [Group(index, *entry) for index, entry in enumerate(named.items())]
    return Results(file.settings, file.versions, groups)


def for_file(number: int, name: str) -> str:
    """Return a safe file name. The number separates names that would otherwise become the same."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    return "-".join([str(number), *words])[:40].rstrip("-")


def _combined(files: Mapping[Path, ResultsFile]) -> ResultsFile:
    """Runs of one name share a row if only their seeds differ. Otherwise their folder is named."""
    (first_folder, first), *others = files.items()
    if not others:
        return first
    for folder, file in others:
        if (theirs := file.runs[0].task_sizes) != (ours := first.runs[0].task_sizes):
            raise DataError(
                f"its tasks have {theirs} classes, and those of {first_folder} {ours}, so they "
                "cannot share a report.",
                "Write one for each.",
                input=folder,
            )
    rows: dict[str, dict[Path, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for folder, file in files.items():
        for run in file.runs:
            backbone = {"backbone": run.backbone or file.settings.backbone}
            rows[run.name or run.method][folder].append(run.model_copy(update=backbone))
    runs = [run for name, own in rows.items() for run in _named(name, own, files)]
    versions = {
        name: ", ".join(
            dict.fromkeys(f.versions[name] for f in files.values() if name in f.versions)
        )
        for file in files.values()
        for name in file.versions
    }
    return ResultsFile(
        settings=_setup([f.settings for f in files.values()]), versions=versions, runs=runs
    )


def _named(
    name: str, by_folder: dict[Path, list[Run]], files: Mapping[Path, ResultsFile]
) -> list[Run]:
    runs = [run for own in by_folder.values() for run in own]
    kinds = [
        (run.method, run.preset, run.backbone, run.settings, _clips(files[folder].settings))
        for folder, (run, *_) in by_folder.items()
    ]
    if kinds.count(kinds[0]) == len(kinds) and len({run.seed for run in runs}) == len(runs):
        return runs
    short = len({folder.name for folder in files}) == len(files)
    return [
        run.model_copy(update={"name": printable(f"{name} ({folder.name if short else folder})")})
        for folder, own in by_folder.items()
        for run in own
    ]


def _clips(setup: Setup) -> tuple[Any, ...]:
    return setup.data, setup.protocol, setup.clips


def _setup(setups: list[Setup]) -> Setup:
    first = setups[0]

    def shared(key: str, otherwise: Any) -> Any:
        same = all(getattr(each, key) == getattr(first, key) for each in setups)
        return getattr(first, key) if same else otherwise

    def lines(key: str) -> list[str]:
        return list(dict.fromkeys(line for each in setups for line in getattr(each, key)))

    warnings = lines("warnings")
    if any(_clips(each) != _clips(first) for each in setups):
        used = (f"{e.protocol or e.data} ({e.clips.get('test', '?')} test clips)" for e in setups)
        warnings.append(
            f"These benches may not have scored the same clips: {', '.join(dict.fromkeys(used))}."
        )
    return Setup(
        data=shared("data", "Several benches"),
        device=shared("device", None),
        protocol=shared("protocol", None),
        ablation=shared("ablation", None),
        reproduction=shared("reproduction", None),
        metric=shared("metric", COMMON_METRIC),
        departures=lines("departures"),
        code_differences=lines("code_differences"),
        warnings=warnings,
        clips=shared("clips", {}),
    )


METRICS = {
    "average_incremental_accuracy": "Average incremental accuracy",
    "final_accuracy": "Final accuracy",
    "average_accuracy": "Average accuracy",
    "average_accuracy_unweighted": "Average accuracy, unweighted",
    "backward_forgetting": "Backward forgetting",
}


def _parse(path: Path) -> ResultsFile:
    def damaged(cause: str) -> DataError:
        return DataError(
            f"it is damaged, or not a bench's results ({cause}).",
            "Restore it from a copy, or run `reelkeep bench` again.",
            input=path,
        )

    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise DataError(
            f"cannot be read: {error.strerror}.",
            "Give the folder that `reelkeep bench` got as --out.",
            input=path,
        ) from None
    except (ValueError, RecursionError) as error:
        raise damaged(f"not JSON: {error}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise damaged("no format_version")
    if version > FORMAT_VERSION:
        raise DataError(
            f"a newer reelkeep wrote it, in format {version}, and this one reads up to format "
            f"{FORMAT_VERSION}.",
            "Upgrade with: pip install --upgrade reelkeep",
            input=path,
        )
    try:
        return ResultsFile.model_validate(_escaped(content))
    except RecursionError:
        raise damaged("it is nested too deeply") from None
    except ValidationError as error:
        first = error.errors()[0]
        where, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise damaged(f"{where}: {cause}" if where else cause) from None


def _escaped(value: Any) -> Any:
    """Make all text in parsed JSON printable."""
    if isinstance(value, dict):
        return {printable(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return printable(value) if isinstance(value, str) else value
