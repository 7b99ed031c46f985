from pathlib import Path
from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.evaluation import Evaluation
from reelkeep.core.text import printable

MOST_CONFUSIONS_SHOWN = 10


def evaluate(
    model: options.ModelToRead,
    data: options.DataPath,
    split: Annotated[str, Option(help="train, val or test, where DATA has splits.")] = "test",
    zero_shot: Annotated[
        bool, Option("--zero-shot", help="Score classes that were never taught by their names.")
    ] = False,
    reject: Annotated[
        bool, Option("--reject", help="Reject clips, and expect that for untaught classes.")
    ] = False,
    reject_rate: options.RejectRate = None,
    report: Annotated[
        Path | None,
        Option(metavar="F.html", help="Also write a page with plots and the worst clips."),
    ] = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Measure accuracy, precision, recall and confusions on labelled clips."""
    from reelkeep.data.outputs import require_writable
    from reelkeep.data.sources import open_data
    from reelkeep.engine.rejection import REJECT_RATE
    from reelkeep.learner import Learner
    from reelkeep.storage.hub import local_folder, shown_name
    from reelkeep.storage.manifest import read_manifest

    settings = options.parse_settings(assignments)
    digest = read_manifest(folder := local_folder(model)).current
    learner = Learner.load(
        folder,
        method=method,
        backbone=backbone,
        settings=settings,
        device=device,
        cache=not no_cache,
    )
    clips = open_data(data)
    if report:
        require_writable(report, "--report", ".html")
    result = learner.evaluate(
        clips,
        split=split,
        skip_bad=skip_bad,
        zero_shot=zero_shot,
        reject=reject or reject_rate is not None,
        reject_rate=REJECT_RATE if reject_rate is None else reject_rate,
    )
    if as_json:
        print_json(result)
    else:
        _print_figures(result)
    if report:
        from reelkeep.report.evaluation.page import write_page

        write_page(report, result, shown_name(model), digest, learner.info(), clips)
        if not as_json:
            print(printable(f"Wrote {report}."))


def _print_figures(result: Evaluation) -> None:
    from reelkeep.report.evaluation import figures

    confusions = figures.confusions(result, MOST_CONFUSIONS_SHOWN)
    for table in figures.classes(result), confusions, figures.groups(result):
        if table.rows:
            print_table(table.header, table.shown)
            print()
    for sentence in figures.findings(result):
        print(printable(sentence))
