from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reelkeep.core.errors import SettingsError
from reelkeep.core.text import printable


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders that `bench` wrote.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the report goes. Several benches need it.")
    ] = None,
) -> None:
    """Write the HTML report, plots and tables of one bench or several, from results.json."""
    from reelkeep.report.write import write_report

    if out is None and len(folders) > 1:
        raise SettingsError(
            "A report of several benches needs a folder of its own. Give --out DIR."
        )
    print(f"Report: {printable(write_report(out or folders[0], folders))}")
