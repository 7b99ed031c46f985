"""A table, formatted for the page, as CSV and as LaTeX."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, NamedTuple

from reelkeep.bench.results.summary import mean_and_spread, spread
from reelkeep.core.text import byte_size
from reelkeep.report.text import for_csv, for_latex

NOTHING = "\N{EN DASH}"
ROWS_PER_PAGE = 40


class Column(NamedTuple):
    """A table's column. A `seeds` cell is a list with one value per seed. Any cell may be None."""

    title: str
    kind: Literal["text", "seeds", "number", "count", "bytes"] = "seeds"
    digits: int = 1


@dataclass(frozen=True)
class Table:
    """`name` is the stem of the table's file names. A `folded` table starts closed on the page."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    folded: bool = False
    notes: Sequence[str] = ()  # Caveats, written as comments in the LaTeX file.

    @property
    def header(self) -> list[str]:
        return [column.title for column in self.columns]

    @cached_property
    def shown(self) -> list[list[str]]:
        return [list(map(_shown, self.columns, row)) for row in self.rows]

    def csv(self) -> str:
        """Return CSV with plain numbers: sizes in bytes, and separate columns for mean and sd."""
        endings = {"seeds": (" mean", " sd"), "bytes": (" (bytes)",)}
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(
            for_csv(c.title + ending) for c in self.columns for ending in endings.get(c.kind, [""])
        )
        for row in self.rows:
            writer.writerow(value for cell in map(_exported, self.columns, row) for value in cell)
        return text.getvalue()

    def latex(self) -> str:
        long = len(self.rows) > ROWS_PER_PAGE
        kind, packages = ("longtable", "booktabs,longtable") if long else ("tabular", "booktabs")
        alignment = "".join("l" if column.kind == "text" else "r" for column in self.columns)
        header, *rows = (
            " & ".join("--" if cell == NOTHING else for_latex(cell) for cell in row) + r" \\"
            for row in (self.header, *self.shown)
        )
        lines = [
            *(f"% {note}" for note in (self.title, *self.notes)),
            rf"% Needs \usepackage{{{packages}}}",
            rf"\begin{{{kind}}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule\endhead" if long else r"\midrule",
            *rows,
            r"\bottomrule",
            rf"\end{{{kind}}}",
        ]
        return "\n".join(lines) + "\n"


def _shown(column: Column, cell: Any) -> str:
    if cell is None or cell == []:
        return NOTHING
    match column.kind:
        case "seeds":
            return mean_and_spread(cell, column.digits)
        case "number":
            return f"{cell:z.{column.digits}f}"
        case "count":
            return f"{cell:,.0f}"
        case "bytes":
            return byte_size(cell)
    return str(cell)


def _exported(column: Column, cell: Any) -> list[Any]:
    if column.kind == "text":
        return [None if cell is None else for_csv(str(cell))]
    numbers = [cell]
    if column.kind == "seeds":
        numbers = [fmean(cell), spread(cell)] if cell else [None, None]
    whole = column.kind in ("count", "bytes")
    return [n if n is None else round(n, None if whole else 4) for n in numbers]
