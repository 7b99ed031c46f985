"""Writing a report's files, and the overview at the top of its page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from statistics import fmean

from reelkeep.core.errors import Command, DataError, Option, Remedy
from reelkeep.core.files import atomic_write
from reelkeep.core.text import byte_size, counted
from reelkeep.report.pages import fill_template
from reelkeep.research.bench.files import PLOTS, REPORT, RESULTS, TABLES, WRITTEN, discard_written
from reelkeep.research.bench.results import mean_and_spread, spread, trained_parameters
from reelkeep.research.paper.reproduction import finding as finding_of_claims
from reelkeep.research.report import reproduction, tables
from reelkeep.research.report.results import METRICS, Results, read_results
from reelkeep.research.report.sections import sections

LEFT_OUT = {
    "unusable": "Clips that could not be read",
    "missing": "Videos that are listed but missing",
    "empty_segments": "Empty segments",
}


def write_report(folder: Path, benches: Sequence[Path] = ()) -> Path:
    """Write report.html, plots/ and tables/, and return the page's path.

    They show the results.json of each of the `benches`, or else the folder's own.
    """
    if (folder / RESULTS).exists() and {each.resolve() for each in benches} - {folder.resolve()}:
        raise DataError(
            "it holds a bench with its own report.",
            Remedy("Give another {}.", Option("out")),
            input=folder,
        )
    results = read_results(*benches or [folder])
    reproduces = results.setup.reproduction
    parts = (reproduction.sections if reproduces else sections)(results)
    summary, published = tables.summary(results), tables.published(results)
    details = [tables.runs(results), tables.settings(results)]
    if reproduces:
        summary, details = reproduction.verdicts(results), [replace(summary, folded=True), *details]
    page = fill_template(
        "report.html",
        "reelkeep.research.report",
        title=_title(results),
        facts=_facts(results),
        finding=finding(results),
        warnings=_warnings(results),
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
            f"cannot be written: {error.strerror}.",
            Remedy("Copy results.json to an empty folder, and run {} on that.", Command("report")),
            input=error.filename2 or error.filename or folder,
        ) from None
    return folder / REPORT


def _title(results: Results) -> str:
    setup = results.setup
    # PureWindowsPath splits at both kinds of slash, wherever the results were made.
    data = setup.protocol or PureWindowsPath(setup.data).name or setup.data
    return f"{setup.ablation.title}, on {data}" if setup.ablation else data


def _facts(results: Results) -> dict[str, str]:
    setup, sizes = results.setup, results.runs[0].task_sizes
    seeds = dict.fromkeys(run.seed for run in results.runs)
    backbones = dict.fromkeys(run.backbone or setup.backbone for run in results.runs)
    clips = [f"{n:,} {split}" for split in ("train", "test") if (n := setup.clips.get(split))]
    found = {
        "Classes": f"{sum(sizes)} in {counted(len(sizes), 'task')}",
        "Clips": ", ".join(clips),
        "Backbone": ", ".join(filter(None, backbones)) or "not recorded",
        "Seeds": ", ".join(map(str, seeds)),
        "Ablation": setup.ablation.source if setup.ablation else "",
    }
    return {name: fact for name, fact in found.items() if fact}


def finding(results: Results) -> str:
    """Describe the best method, and whether its lead exceeds the spread over seeds."""
    if reproduces := results.setup.reproduction:
        return finding_of_claims(results.runs, reproduces.synthetic)
    metric = results.setup.metric
    best, *others = sorted(results.groups, key=lambda group: -fmean(group.values(metric)))
    ours, measure = best.values(metric), METRICS[metric].lower()
    total, paper = (byte_size(best.memory(part)) for part in ("total", "paper"))
    formula = f" ({paper} by the paper's formula)" * best.has_formula
    text = f"{best.name} reaches {mean_and_spread(ours)}% {measure}, and keeps {total}{formula}"
    count = trained_parameters(best.runs)
    text += f", beside {count:,.0f} trained parameters." if count else "."
    if not others:
        return text
    theirs = others[0].values(metric)
    gap, spreads = fmean(ours) - fmean(theirs), [spread(ours), spread(theirs)]
    if gap < 0.05:
        return f"{text} {others[0].name} is level with it."
    text += f" Next is {others[0].name}, {gap:.1f} points behind"
    if None in spreads:
        return text + "; one seed cannot tell how much of that is chance."
    return text + (
        ", which is within the spread over seeds."
        if gap <= max(filter(None, spreads), default=0)
        else "."
    )


def _warnings(results: Results) -> list[str]:
    setup = results.setup
    lines = setup.warnings + [
        f"{what}, left out: {count:,}."
        for key, what in LEFT_OUT.items()
        if (count := setup.clips.get(key))
    ]
    if len({frozenset(group.values("seed")) for group in results.groups}) > 1:
        lines.append("The methods did not all run on the same seeds, so their class orders differ.")
    found = (run.diagnostics for run in results.runs)
    if any(row.random and not each.fresh_prompt for each in found for row in each.distances):
        lines.append(
            "An older reelkeep measured the random prompt with the one that training began with, "
            "which is no control. To measure it again, run the bench with a new --out."
        )
    return lines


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
