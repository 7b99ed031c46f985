import typer

from reelkeep.cli import options
from reelkeep.cli.output import plain, print_json, print_table
from reelkeep.core.progress import choose_progress
from reelkeep.core.text import counted


def check(data: options.DataPath, as_json: options.Json = False) -> None:
    """Count the clips of each class and list the unusable ones. Exits with 2 if there are any."""
    from reelkeep.core.settings import FeatureSettings
    from reelkeep.data.check import check_data
    from reelkeep.data.sources import open_data

    report = check_data(open_data(data), FeatureSettings().frames, choose_progress(True))
    if as_json:
        print_json(report)
    else:
        rows = (
            [name, clips, *(counts.get(name, 0) for counts in report.splits.values())]
            for name, clips in report.classes.items()
        )
        print_table(["class", "clips", *report.splits], rows)
        usable = counted(sum(report.classes.values()), "usable clip")
        print(f"\n{usable}, {len(report.problems)} unusable.")
        for kind, problems in ("Unusable", report.problems), ("Damaged", report.warnings):
            for problem in problems:
                print(f"{kind}: {plain(problem)}")
    if report.problems:
        raise typer.Exit(2)
