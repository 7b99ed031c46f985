"""The report of a reproduction: the paper's figures and tables, with ours beside them."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reelkeep.report.plots import COLOURS, LINE, new_figure, plot_style, rendered
from reelkeep.research.bench.results import spread
from reelkeep.research.paper import reproduction as study
from reelkeep.research.paper.ablations import ABLATIONS
from reelkeep.research.report.results import Results
from reelkeep.research.report.sections import Section, tsne_views
from reelkeep.research.report.table_files import Column, Table
from reelkeep.research.report.tables import DISTANCES

OURS, THEIRS = COLOURS[0], "#999999"
PAPER = "The paper, on SSv2"
ACCURACY = "Average incremental accuracy (%)"
FRAMES = 1, 2, 4, 8
METHODS = {
    "essential": ("ESSENTIAL", {"color": COLOURS[0], "marker": "o"}),
    "replay": ("Replay, without retrieval", {"color": COLOURS[1], "marker": "s", "ls": "--"}),
}
Rows = Mapping[str, tuple[Sequence[float], float | None]]
"""By a row's name: our value for each seed, and the paper's."""


def verdicts(results: Results) -> Table:
    columns = [Column(title.capitalize(), "text") for title in study.HEADER]
    columns[2] = Column(_here(results), "text")
    title = "A claim holds if its gap exceeds both sides' standard deviations over seeds"
    return Table("verdicts", title, columns, study.rows(results.runs))


def sections(results: Results) -> list[Section]:
    with plot_style([]):
        return [_figure_4(results), _figure_5(results), _table_3(results)]


def _here(results: Results) -> str:
    reproduces = results.setup.reproduction
    return "Here, on synthetic clips" if reproduces and reproduces.synthetic else "Here"


def _figure_4(results: Results) -> Section:
    def at(method: str, frames: int, metric: str = study.METRIC) -> list[float]:
        return study.accuracies(results.runs, study.with_frames(method, frames), metric)

    figure = new_figure(2.9, list(METHODS.values()))
    ours, theirs = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1.3])
    for (method, (_, look)), paper in zip(METHODS.items(), study.PAPER_ACCURACIES, strict=True):
        done = {frames: own for frames in FRAMES if (own := at(method, frames))}
        places = [FRAMES.index(frames) for frames in done]
        errors = [spread(own) or 0 for own in done.values()]
        ours.errorbar(places, [*map(fmean, done.values())], errors, capsize=2, **look)
        theirs.plot(0, paper, **look)
        theirs.annotate(str(paper), (0, paper), xytext=(7, -3), textcoords="offset points")
    ours.set_xticks(range(len(FRAMES)), map(str, FRAMES))
    _name_panels(ours, theirs, results)
    ours.set(xlabel="Stored frames, l", ylabel=ACCURACY, ylim=(0, 102))
    theirs.set_xticks([0], [str(study.PAPER_FRAMES)])
    theirs.set(xlabel="l")
    for axes in ours, theirs:
        axes.grid(axis="y")

    columns = [Column("Method", "text"), Column("Stored frames", "count")]
    columns += [Column(ACCURACY), Column("Final accuracy (%)")]
    rows = [
        [method, frames, at(method, frames), at(method, frames, "final_accuracy")]
        for method in METHODS
        for frames in FRAMES
    ]
    text = (
        "Each class keeps a few clips, and l frames of each. The paper gives its curves only as a "
        "picture, so its two points here are those of its Table 3. The data differ, so compare "
        "the order and not the height. Bars are one standard deviation over seeds. ESSENTIAL also "
        "keeps an MR module for each task, which the paper's memory figures leave out."
    )
    plot = rendered("figure-4", "Accuracy against the number of stored frames.", figure)
    table = Table("figure-4", _here(results), columns, rows, folded=True)
    return Section("Figure 4: fewer stored frames", text, [plot], [table])


def _figure_5(results: Results) -> Section:
    rows = {
        title: (study.distances(results.runs, kind), study.PAPER_DISTANCES[kind])
        for kind, title in DISTANCES.items()
    }
    interpolated = study.distances(results.runs, "learned", "retrieval: interpolation")
    rows_here: Rows = {**rows, "Linear interpolation": (interpolated, None)}
    measure = "L2 distance to the true frame"
    plots = [rendered("figure-5", "Shorter is better.", _beside(results, rows_here, measure))]
    for group in results.groups:
        if group.name == study.with_frames("essential"):
            plots += tsne_views(group)
    text = (
        "Test clips are cut down to the frames that memory would store, and filled in again. The "
        "random prompt is one that training never saw. That it does worse shows that a module "
        "needs its own prompt, and not that the prompt has learned much. Each encoder has its own "
        "scale."
    )
    table = _table(results, "figure-5", measure, rows_here)
    return Section("Figure 5: what is retrieved", text, plots, [table])


def _table_3(results: Results) -> Section:
    plots, tables = [], []
    for letter, key in zip("abc", study.TABLES, strict=True):
        rows = {
            row.name: (study.accuracies(results.runs, study.as_run(key, row).name), paper)
            for row in ABLATIONS[key].variants
            for paper in row.published.values()
        }
        name, title = f"table-3{letter}", f"({letter}) {ABLATIONS[key].title}"
        plots.append(rendered(name, f"{title}.", _beside(results, rows, ACCURACY)))
        tables.append(_table(results, name, f"{title}: {ACCURACY.lower()}", rows))
    text = (
        f"Ours store {study.STORED_FRAMES} frames of a clip, and the paper's {study.PAPER_FRAMES}. "
        "The paper gives one run of each row, so its spread is unknown."
    )
    return Section("Table 3: ablations", text, plots, tables)


def _table(results: Results, name: str, title: str, rows: Rows) -> Table:
    columns = [Column("Variant", "text"), Column(_here(results)), Column(PAPER, "number")]
    return Table(name, title, columns, [[row, *values] for row, values in rows.items()])


def _beside(results: Results, rows: Rows, measure: str) -> Figure:
    figure = new_figure(1.25 + 1.3 * LINE * len(rows))
    ours, theirs = figure.subplots(1, 2, sharey=True)
    for place, (seeds, paper) in enumerate(rows.values()):
        _bar(ours, place, seeds, OURS)
        _bar(theirs, place, [] if paper is None else [paper], THEIRS)
    ours.set_yticks(range(len(rows)), list(rows))
    ours.set(ylim=(len(rows) - 0.5, -0.5))
    _name_panels(ours, theirs, results)
    figure.supxlabel(measure, size="medium")
    return figure


def _name_panels(ours: Axes, theirs: Axes, results: Results) -> None:
    for axes, title in (ours, _here(results)), (theirs, PAPER):
        axes.set_title(title.replace(", ", ",\n"))


def _bar(axes: Axes, place: int, values: Sequence[float], colour: str) -> None:
    if values:
        bar = axes.barh(place, fmean(values), 0.65, xerr=spread(values), color=colour)
        axes.bar_label(bar, [f"{fmean(values):.1f}"], padding=3, size=8)
        axes.margins(x=0.3)
