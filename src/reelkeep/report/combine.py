"""The results of several benches, as those of one."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reelkeep.bench.results.schema import ResultsFile, Run, Setup
from reelkeep.core.errors import DataError
from reelkeep.core.text import printable

COMMON_METRIC = "average_incremental_accuracy"


def combined(files: Mapping[Path, ResultsFile]) -> ResultsFile:
    """Runs of one name share a row if only their seeds differ. Otherwise their folder is named."""
    (first_folder, first), *others = files.items()
    if not others:
        return first
    for folder, file in others:
        if (theirs := file.runs[0].task_sizes) != (ours := first.runs[0].task_sizes):
            raise DataError(
                f"{folder}: its tasks have {theirs} classes, and those of {first_folder} {ours}, "
                "so they cannot share a report. Write one for each."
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
        metric=shared("metric", COMMON_METRIC),
        departures=lines("departures"),
        code_differences=lines("code_differences"),
        warnings=warnings,
        clips=shared("clips", {}),
    )
