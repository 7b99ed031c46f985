"""What reports share: tables, and filling a page's template. Users' text is escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reelkeep.core.text import byte_size

NOTHING = "\N{EN DASH}"


@dataclass(frozen=True)
class Column:
    """A table's column. Its `kind` is text, number, count or bytes. Any cell may be None."""

    title: str
    kind: str
    digits: int = 1

    def shown(self, cell: Any) -> str:
        if cell is None:
            return NOTHING
        match self.kind:
            case "number":
                return f"{cell:z.{self.digits}f}"
            case "count":
                return f"{cell:,.0f}"
            case "bytes":
                return byte_size(cell)
        return str(cell)


@dataclass(frozen=True)
class Table:
    """`name` is the table's id on a page. A `folded` table starts closed there."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    folded: bool = False

    @property
    def header(self) -> list[str]:
        return [column.title for column in self.columns]

    @cached_property
    def shown(self) -> list[list[str]]:
        return [
            [column.shown(cell) for column, cell in zip(self.columns, row, strict=False)]
            for row in self.rows
        ]


def fill_template(template: str, package: str = "reelkeep.report", **values: Any) -> str:
    """Fill a template of `package`, which may build on the templates of this one."""
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("reelkeep.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(template).render(values)


def for_csv(text: str) -> str:
    """Prefix an apostrophe where a spreadsheet would run the cell as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
