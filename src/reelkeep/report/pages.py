"""Pages and their tables. Users' text is escaped for HTML, CSV, LaTeX and file names."""

import base64
import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from reelkeep.core.text import byte_size
from reelkeep.research.bench.results import mean_and_spread, spread

# Escaping users' text for CSV, LaTeX and file names. Jinja escapes it for HTML.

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


def for_csv(text: str) -> str:
    """Prefix an apostrophe where a spreadsheet would run the cell as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(LATEX))


def for_file(number: int, name: str) -> str:
    """Return a safe file name. The number separates names that would otherwise become the same."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    return "-".join([str(number), *words])[:40].rstrip("-")


# Filling the pages' templates. Users' text is escaped.


def filled(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("reelkeep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(template).render(values)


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
