"""Writing a report's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from reelkeep.bench.results.files import PLOTS, REPORT, RESULTS, TABLES, WRITTEN, discard_written
from reelkeep.core.errors import DataError
from reelkeep.core.files import atomic_write
from reelkeep.report import overview, tables
from reelkeep.report.pages import filled
from reelkeep.report.results import read_results
from reelkeep.report.sections import sections


def write_report(folder: Path, benches: Sequence[Path] = ()) -> Path:
    """Write report.html, plots/ and tables/, and return the page's path.

    They show the results.json of each of the `benches`, or else the folder's own.
    """
    if (folder / RESULTS).exists() and {each.resolve() for each in benches} - {folder.resolve()}:
        raise DataError(f"{folder}: it holds a bench with its own report. Give another --out.")
    results = read_results(*benches or [folder])
    parts = sections(results)
    summary, published = tables.summary(results), tables.published(results)
    details = [tables.runs(results), tables.settings(results)]
    page = filled(
        "report.html",
        title=overview.title(results),
        facts=overview.facts(results),
        finding=overview.finding(results),
        warnings=overview.warnings(results),
        results=results,
        summary=summary,
        published=published,
        sections=parts,
        details=details,
    )

    plot_files: dict[str, bytes] = {}
    table_files: dict[str, bytes] = {}
    for plot in (plot for part in parts for plot in part.plots):
        plot_files |= {f"{plot.name}.svg": plot.svg, f"{plot.name}.png": plot.png}
    for table in summary, published, *details, *(table for part in parts for table in part.tables):
        if table.rows:
            table_files[f"{table.name}.csv"] = table.csv().encode()
            table_files[f"{table.name}.tex"] = table.latex().encode()
    try:
        _replace_files(folder / PLOTS, plot_files)
        _replace_files(folder / TABLES, table_files)
        _write(folder / REPORT, page.encode())
    except OSError as error:
        raise DataError(
            f"{error.filename2 or error.filename or folder}: cannot be written: {error.strerror}. "
            "Copy results.json to an empty folder, and run `reelkeep report` on that."
        ) from None
    return folder / REPORT


def _replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files, and delete those left from an earlier report. The user's own files stay."""
    folder.mkdir(parents=True, exist_ok=True)
    discard_written(folder, keep=files)
    _write(folder / WRITTEN, "\n".join(files).encode())
    for name, content in files.items():
        _write(folder / name, content)


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path, sync=False) as file:
        file.write(content)
