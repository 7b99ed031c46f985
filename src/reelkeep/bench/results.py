"""results.json, and the folder that holds it."""

import json
import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from reelkeep.bench.folder import FORMAT_VERSION, RESULTS, discard_report
from reelkeep.bench.runner import Run
from reelkeep.core.errors import ModelBusyError
from reelkeep.core.files import atomic_write, move
from reelkeep.core.version import VERSION

log = logging.getLogger(__name__)

LOCK = ".bench.lock"
LIBRARIES = ("torch", "transformers", "numpy", "av")
# What reading a file of another program or version may raise.
NOT_OURS = (OSError, ValueError, KeyError, TypeError)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder for one bench. The system frees the lock if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ModelBusyError(
            f"{folder}: busy: another bench is writing there. Wait for it, or give another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def finished_runs(folder: Path) -> dict[str, Run]:
    """By fingerprint, the runs in the folder's results, those that were set aside included."""
    runs: dict[str, Run] = {}
    for path in [*sorted(folder.glob("results.*.json")), folder / RESULTS]:
        with suppress(*NOT_OURS):
            found = TypeAdapter(list[Run]).validate_python(json.loads(path.read_bytes())["runs"])
            runs |= {run.fingerprint: run for run in found}
    return runs


def write_results(folder: Path, setup: dict[str, Any], runs: list[Run]) -> None:
    """Only results of the same command, as `setup["fingerprint"]` tells, are ever replaced."""
    entries, same = json.loads(json.dumps([asdict(run) for run in runs])), False
    with suppress(*NOT_OURS):
        old = json.loads((folder / RESULTS).read_bytes())
        same = old["settings"]["fingerprint"] == setup["fingerprint"]
        if same and old["runs"] == entries:
            return  # It keeps naming the versions that made it.
    discard_report(folder)
    if not same and (earlier := set_aside(folder)):
        log.info("The earlier results are now in %s.", earlier)
    versions = {"reelkeep": VERSION, "python": platform.python_version()}
    results = {
        "format_version": FORMAT_VERSION,
        "settings": setup,
        "versions": versions | {name: metadata.version(name) for name in LIBRARIES},
        "runs": entries,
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
    move(folder / RESULTS, target)
    return target
