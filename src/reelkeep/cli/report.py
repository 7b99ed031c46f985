from pathlib import Path
from typing import Annotated

from typer import Argument

from reelkeep.core.text import printable


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `bench` wrote.")],
) -> None:
    """Write a bench's HTML report, plots and tables again, from its results.json."""
    from reelkeep.report.write import write_report

    print(f"Report: {printable(write_report(folder))}")
