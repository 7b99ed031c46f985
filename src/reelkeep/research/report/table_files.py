"""Tables that sum up seeds, and their CSV and LaTeX files. Users' text is escaped for each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from reelkeep.report import pages
from reelkeep.report.pages import NOTHING, for_csv
from reelkeep.research.bench.results import mean_and_spread, spread

ROWS_PER_PAGE = 40
LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # After the `\\` that ends a row, a bare `[` or `*` would be read as its argument.
    | {character: "{" + character + "}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True)
class Column(pages.Column):
    """A column that may also be of the kind `seeds`, whose cells hold a value for each seed."""

    kind: str = "seeds"

    def shown(self, cell: Any) -> str:
        if self.kind != "seeds":
            return super().shown(cell)
        return mean_and_spread(cell, self.digits) if cell else NOTHING


@dataclass(frozen=True)
class Table(pages.Table):
    """A table that is also written to files, whose stem is its `name`."""

    notes: Sequence[str] = ()  # Caveats, written as comments in the LaTeX file.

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
            " & ".join("--" if cell == NOTHING else _for_latex(cell) for cell in row) + r" \\"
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


def _for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(LATEX))


def _exported(column: pages.Column, cell: Any) -> list[Any]:
    if column.kind == "text":
        return [None if cell is None else for_csv(str(cell))]
    numbers = [cell]
    if column.kind == "seeds":
        numbers = [fmean(cell), spread(cell)] if cell else [None, None]
    whole = column.kind in ("count", "bytes")
    return [n if n is None else round(n, None if whole else 4) for n in numbers]
