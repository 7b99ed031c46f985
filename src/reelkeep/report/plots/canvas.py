"""What all plots share: their size, style, legend and files."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len

from reelkeep.core.arrays import Floats
from reelkeep.report.plots.lettering import fonts_for, label
from reelkeep.report.results import Group

WIDTH = 4.8  # Inches: legible on a phone, and in a column of a paper.
LINE = 0.19  # Inches for a line of text.
# Okabe and Ito's colours, then some of Paul Tol's: both were made for colour-blind readers.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#555555"),
)
MARKERS = "os^DvP<X>hp"
STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "svg.hashsalt": "reelkeep",  # The same results give the same files.
}

Entry = tuple[str, dict[str, Any]]
"""A legend entry: its text and its matplotlib line properties."""


@dataclass(frozen=True)
class Plot:
    """A rendered plot. `name` is the stem of its file names."""

    name: str
    caption: str
    svg: bytes
    png: bytes


@contextmanager
def plot_style(texts: Iterable[str]) -> Iterator[None]:
    """Apply the report's style in place of the user's matplotlibrc, with fonts for `texts`."""
    with style.context(["default", STYLE | {"font.family": fonts_for(texts)}]):
        yield


def rendered(name: str, caption: str, figure: Figure) -> Plot:
    # Laid out once for both files: layout is most of the cost.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    svg, png = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
    return Plot(name, caption, svg.getvalue(), png.getvalue())


def new_figure(height: float, legend: Sequence[Entry] = ()) -> Figure:
    """Make a figure with the legend below it, hiding nothing. `height` excludes the legend."""
    names = [label(name, 52) for name, _ in legend]
    columns = max(1, min(4, 68 // (max(map(cell_len, names), default=0) + 8)))
    rows = -(-len(names) // columns)
    figure = Figure((WIDTH, height + LINE * rows), dpi=200, layout="constrained")
    if legend:
        handles = [Line2D([], [], **look) for _, look in legend]
        figure.legend(handles, names, loc="outside lower center", ncols=columns, columnspacing=1.2)
    return figure


def look(group: Group) -> dict[str, Any]:
    """Return a method's colour and marker, which are the same in every plot."""
    index = group.index
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def line_look(group: Group) -> dict[str, Any]:
    """Return a method's line style. Hollow markers keep overlapping lines visible."""
    size = 6 if len(group.runs[0].task_sizes) <= 12 else 3.5
    return look(group) | {"mfc": "none", "ms": size, "lw": 1.3}


def line_legend(groups: Sequence[Group]) -> list[Entry]:
    return [(group.name, line_look(group)) for group in groups]


def draw_seeds(axes: Axes, x: Sequence[float], seeds: Floats, group: Group) -> None:
    """Plot the mean of `seeds` (seeds, points), with a band of one standard deviation."""
    mean, colour = seeds.mean(0), look(group)["color"]
    axes.plot(x, mean, **line_look(group))
    if len(seeds) > 1:
        deviation = seeds.std(0, ddof=1)
        low, high = np.clip([mean - deviation, mean + deviation], 0, 100)
        if len(x) == 1:
            axes.vlines(x, low, high, color=colour, lw=1)
        else:
            axes.fill_between(x, low, high, color=colour, alpha=0.12, lw=0)


def whole_ticks(values: Sequence[float], most: int = 10) -> list[float]:
    """Return a tick for every value if there are few, or else round numbers in their range."""
    if len(values) <= most:
        return [round(value) for value in values]
    ticks = MaxNLocator(most - 2, integer=True, steps=[1, 2, 5, 10]).tick_values(
        values[0], values[-1]
    )
    return [float(tick) for tick in ticks if values[0] <= tick <= values[-1]]


def percent_axis(axes: Axes, title: str) -> None:
    """Fit the y axis to the values, with no tick outside 0 to 100."""
    low, high = np.clip(axes.dataLim.intervaly, 0, 100)
    margin = max(2.0, 0.08 * (high - low))
    axes.set(ylabel=title, ylim=(low - margin, high + margin))
    ticks = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]).tick_values(*axes.get_ylim())
    axes.set_yticks([t for t in ticks if max(0, low - margin) <= t <= min(100, high + margin)])
    axes.grid(axis="y")
