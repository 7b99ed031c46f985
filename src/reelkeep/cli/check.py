import typer

from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.progress import choose_progress
from reelkeep.core.text import counted, printable


def check(data: options.DataPath, as_json: options.Json = False) -> None:
    """Count each class's clips; find unusable ones, duplicates, leaks and doubtful classes.

    Exits with 2 only if a clip is unusable.
    """
    from reelkeep.core.settings import DEFAULT_FRAMES
    from reelkeep.data.check import check_data
    from reelkeep.data.sources import open_data

    report = check_data(open_data(data), DEFAULT_FRAMES, choose_progress(True))
    unusable = [problem for problem in report.problems if problem.kind == "unusable"]
    if as_json:
        print_json(report)
    else:
        rows = (
            [name, clips, *(counts.get(name, 0) for counts in report.splits.values())]
            for name, clips in report.classes.items()
        )
        print_table(["class", "clips", *report.splits], rows)
        usable = counted(sum(report.classes.values()), "usable clip")
        print(f"\n{usable}, {len(unusable)} unusable.")
        for kind, problems in ("Unusable", unusable), ("Damaged", report.warnings):
            for problem in problems:
                print(f"{kind}: {printable(problem)}")
        if others := [problem for problem in report.problems if problem.kind != "unusable"]:
            print(f"\n{counted(len(others), 'finding')} to look at, which will not stop learning:")
            for finding in others:
                print(f"{finding.kind.capitalize()}: {printable(finding)}")
    if unusable:
        raise typer.Exit(2)
