"""results.json."""

import json
import platform
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from reelkeep.bench.runner import Run
from reelkeep.core.files import atomic_write
from reelkeep.core.version import VERSION

RESULTS = "results.json"
FORMAT_VERSION = 1
LIBRARIES = ("torch", "transformers", "numpy", "av")


def write_results(folder: Path, setup: dict[str, Any], runs: list[Run]) -> None:
    versions = {"reelkeep": VERSION, "python": platform.python_version()}
    results = {
        "format_version": FORMAT_VERSION,
        "settings": setup,
        "versions": versions | {name: metadata.version(name) for name in LIBRARIES},
        "runs": [asdict(run) for run in runs],
    }
    with atomic_write(folder / RESULTS) as file:
        file.write(json.dumps(results, indent=1).encode() + b"\n")


def set_aside(folder: Path) -> Path | None:
    """Move earlier results out of the way, since they may have taken days, and say where to."""
    if not (folder / RESULTS).exists():
        return None
    number = 1
    while (target := folder / f"results.{number}.json").exists():
        number += 1
    return (folder / RESULTS).rename(target)
