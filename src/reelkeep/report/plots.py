"""What all plots share: their size, style and lettering, heat maps and confusion matrices."""

import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rich.cells import cell_len

from reelkeep.core.arrays import Floats
from reelkeep.core.text import spelt

FONT = "DejaVu Sans"  # It comes with matplotlib.
WIDTH = 4.8  # Inches: legible on a phone, and in a column of a paper.
LINE = 0.19  # Inches for a line of text.
CLASSES_SHOWN = 16  # Of more classes, only the worst are shown.
# Okabe and Ito's colours, then some of Paul Tol's: both were made for colour-blind readers.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#555555"),
)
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
    with style.context(["default", STYLE | {"font.family": _fonts_for(texts)}]):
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


def label(text: str, width: int = 40) -> str:
    """Shorten a label to `width` columns, and escape the characters that no font in use has."""
    fonts = [_characters(name) for name in rcParams["font.family"]]
    letters = [c if any(ord(c) in font for font in fonts) else spelt(c) for c in text]
    if cell_len("".join(letters)) > width:
        # Long names tend to differ at one end or the other.
        letters = letters[:width] + letters[width:][-width:]
        while cell_len("".join(letters)) >= width:
            del letters[len(letters) // 2]
        letters.insert((len(letters) + 1) // 2, "…")
    # A legend leaves out what starts with an underscore.
    return " " * text.startswith("_") + "".join(letters)


def draw_heat(axes: Axes, percent: Floats, numbers: bool) -> None:
    """Draw a heat map with `numbers` in its cells, or else with a colour bar.

    Rows and columns are numbered from 1, and NaN cells are blank.
    """
    rows, columns = percent.shape
    edges = np.arange(columns + 1) + 0.5, np.arange(rows + 1) + 0.5
    mesh = axes.pcolor(*edges, np.ma.masked_invalid(percent), cmap="Blues", vmin=0, vmax=100)
    mesh.set(edgecolor="white", linewidth=0.5)
    axes.set(xlim=(0.5, columns + 0.5), ylim=(rows + 0.5, 0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if not numbers:
        scale = axes.figure.colorbar(mesh, ax=axes, ticks=[0, 50, 100], format="%d%%", aspect=30)
        scale.ax.spines[:].set_visible(False)
        return
    for row, column in np.argwhere(~np.isnan(percent)):
        value = percent[row, column]
        axes.text(
            column + 1,
            row + 1,
            f"{value:.0f}",
            color="white" if value > 60 else "black",
            size=9 if columns <= 8 else 7,
            ha="center",
            va="center",
            in_layout=False,
        )


def confused_classes(mistakes: Iterable[Sequence[str]], classes: Iterable[str]) -> list[str]:
    """Choose the classes to show: both sides of the commonest mistakes, then others if they fit."""
    names: set[str] = set()
    for pair in (*mistakes, *((name,) for name in sorted(classes))):
        if len(names.union(pair)) <= CLASSES_SHOWN:
            names.update(pair)
    return sorted(names)


def confusion_matrix(
    names: Sequence[str], counts: Floats, clips: Sequence[int], title: str = ""
) -> Figure:
    """Draw `counts` (true class, answer) as percentages of each true class's `clips`."""
    percent = np.where(counts, 100 * counts / np.maximum(clips, 1)[:, None], np.nan)
    figure = new_figure(max(2.6, 0.9 + LINE * len(names)))
    axes = figure.subplots()
    draw_heat(axes, percent, numbers=True)
    numbers = range(1, len(names) + 1)
    # Label the columns by number: slanted names would take half of the picture.
    axes.set_yticks(
        numbers, [f"{label(name, 21)} ({n})" for n, name in enumerate(names, 1)], size=8
    )
    axes.set_xticks(numbers, [str(number) for number in numbers], size=8)
    axes.set(xlabel="Taken for (% of the row's clips)", title=label(title, 30))
    return figure


def _fonts_for(texts: Iterable[str]) -> list[str]:
    """List the usual font, and then installed fonts that have the characters which it lacks."""
    fonts, missing = [FONT], {ord(c) for text in texts for c in text} - _characters(FONT)
    if missing:
        _register_new_fonts()
    installed = {
        font.name
        for font in font_manager.fontManager.ttflist
        # Last Resort has a box for every character.
        if font.style == "normal" and "Last Resort" not in font.name
    }
    for name in sorted(installed, key=lambda name: ("Sans" not in name, "Mono" in name, name)):
        if missing and missing & _characters(name):
            fonts.append(name)
            missing -= _characters(name)
    return fonts


@cache
def _register_new_fonts() -> None:
    """Register the fonts that were installed after matplotlib cached its font list."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError):  # A damaged font, or one that cannot be scaled.
            font_manager.fontManager.addfont(path)
    # Many Chinese fonts have no regular weight, which matplotlib would report for every label.
    logging.getLogger(font_manager.__name__).addFilter(
        lambda record: "font weight" not in record.getMessage()
    )


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # A font file that is damaged or gone.
        return frozenset()
