"""The files in a bench's folder: results.json, earlier results, and the report's files."""

import json
import logging
import platform
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from reelkeep.core import VERSION
from reelkeep.core.errors import ModelBusyError
from reelkeep.core.files import atomic_write, move
from reelkeep.research.bench.results import Run

log = logging.getLogger(__name__)

RESULTS = "results.json"
FORMAT_VERSION = 1
REPORT, PLOTS, TABLES = "report.html", "plots", "tables"
WRITTEN = ".reelkeep-report"  # A file in PLOTS and TABLES that lists the report's files there.
REPORT_MARK = b"reelkeep bench</title>"
LOCK = ".bench.lock"
LIBRARIES = ("torch", "transformers", "numpy", "av")
# What reading a file of another program or version may raise.
NOT_OURS = (OSError, ValueError, KeyError, TypeError)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Lock the folder for one bench. The system frees the lock if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ModelBusyError(
            "busy: another bench is writing there.",
            "Wait for it, or give another --out.",
            input=folder,
        ) from None
    try:
        yield
    finally:
        lock.release()


def finished_runs(folder: Path) -> dict[str, Run]:
    """Return the folder's finished runs by fingerprint, including those of earlier results."""
    runs: dict[str, Run] = {}
    for path in [*sorted(folder.glob("results.*.json")), folder / RESULTS]:
        with suppress(*NOT_OURS):
            found = TypeAdapter(list[Run]).validate_python(json.loads(path.read_bytes())["runs"])
            runs |= {run.fingerprint: run for run in found}
    return runs


def write_results(folder: Path, setup: dict[str, Any], runs: list[Run]) -> None:
    """Write results.json. Results with another `setup["fingerprint"]` are set aside, not lost."""
    entries, same = json.loads(json.dumps([run.model_dump() for run in runs])), False
    with suppress(*NOT_OURS):
        old = json.loads((folder / RESULTS).read_bytes())
        same = old["settings"]["fingerprint"] == setup["fingerprint"]
        if same and old["runs"] == entries:
            return  # Leave the file alone, so that it keeps the library versions that made it.
    _discard_report(folder)
    if not same and (earlier := _set_aside(folder)):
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


def discard_written(folder: Path, keep: Container[str] = ()) -> None:
    listing = folder / WRITTEN
    if not listing.is_file():
        return
    earlier = listing.read_text(errors="replace").split()
    for file in list(folder.iterdir()):
        if file.name in earlier and file.name not in keep:
            file.unlink()
    listing.unlink(missing_ok=True)


def _discard_report(folder: Path) -> None:
    """Delete the report, which could be mistaken for that of new results. The user's files stay."""
    page = folder / REPORT
    if page.is_file() and REPORT_MARK in page.read_bytes():
        page.unlink()
    for name in PLOTS, TABLES:
        discard_written(folder / name)


def _set_aside(folder: Path) -> Path | None:
    """Rename earlier results, which may have taken days to compute, and return their new path."""
    if not (folder / RESULTS).exists():
        return None
    number = 1
    while (target := folder / f"results.{number}.json").exists():
        number += 1
    move(folder / RESULTS, target)
    return target
