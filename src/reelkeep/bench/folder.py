"""The files in a bench's folder. The report shares this module, so it must load no torch."""

from collections.abc import Container
from pathlib import Path

RESULTS = "results.json"
FORMAT_VERSION = 1
REPORT, PLOTS, TABLES = "report.html", "plots", "tables"
WRITTEN = ".reelkeep-report"  # In PLOTS and in TABLES: the names of the report's files there.
REPORT_MARK = b"reelkeep bench</title>"


def discard_report(folder: Path) -> None:
    """A report of earlier results would pass for that of the new ones. The user's files stay."""
    page = folder / REPORT
    if page.is_file() and REPORT_MARK in page.read_bytes():
        page.unlink()
    for name in PLOTS, TABLES:
        discard_written(folder / name)


def discard_written(folder: Path, keep: Container[str] = ()) -> None:
    listing = folder / WRITTEN
    if not listing.is_file():
        return
    earlier = listing.read_text(errors="replace").split()
    for file in list(folder.iterdir()):
        if file.name in earlier and file.name not in keep:
            file.unlink()
    listing.unlink(missing_ok=True)
