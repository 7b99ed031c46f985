"""The command evaluate."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.errors import SettingsError
from reelkeep.core.evaluation import Evaluation, TimelineEvaluation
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
        bool | None,
        Option(
            "--reject/--no-reject",
            help="Reject clips, and expect that for untaught classes. Timelines reject by default, "
            "but leave those classes out.",
        ),
    ] = None,
    reject_rate: options.RejectRate = None,
    camera: options.Camera = None,
    timeline: Annotated[
        bool, Option("--timeline", help="Score the timelines of whole recordings instead of clips.")
    ] = False,
    window: options.Window = None,
    stride: options.Stride = None,
    report: Annotated[
        Path | None,
        Option(metavar="F.html", help="Also write a page with plots and the worst clips."),
    ] = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    videos: options.Videos = None,
    tier: options.Tier = None,
    fps: options.Fps = None,
    gaps: options.Gaps = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Measure accuracy, precision, recall and confusions on labelled clips, or score timelines."""
    from reelkeep.core.files import require_writable
    from reelkeep.data.reading import Reading
    from reelkeep.data.sources import open_data
    from reelkeep.model.hub import shown_name
    from reelkeep.model.rejection import REJECT_RATE

    if not timeline and (window, stride) != (None, None):
        raise SettingsError(
            "--window and --stride go with --timeline.", "Add that, or leave them out."
        )
    if timeline and zero_shot:
        raise SettingsError(
            "A timeline has no zero-shot classes.", "Leave out one of the two flags."
        )
    reject = options.parse_rejection(reject, reject_rate)
    settings = options.parse_settings(assignments)
    saved = reelkeep.SavedModel.fetch(model)
    digest = saved.revision().current
    learner = reelkeep.Learner.load(
        saved.path,
        method=method,
        backbone=backbone,
        settings=settings,
        device=device,
        cache=not no_cache,
    )
    clips = open_data(data, reading=Reading(videos, tier, fps, gaps, whole_gaps=timeline))
    if report:
        require_writable(report, "report", ".html")
    shared: dict[str, Any] = {"split": split, "skip_bad": skip_bad, "camera": camera}
    shared["reject_rate"] = REJECT_RATE if reject_rate is None else reject_rate
    result: Evaluation | TimelineEvaluation
    if timeline:
        result = learner.evaluate_timeline(
            clips, window=window, stride=stride, reject=reject, **shared
        )
    else:
        result = learner.evaluate(clips, zero_shot=zero_shot, reject=bool(reject), **shared)
    if as_json:
        print_json(result)
    else:
        _print_figures(result)
    if report:
        from reelkeep.report.evaluation_page import write_page

        write_page(report, result, shown_name(model), digest, learner.info(), clips)
        if not as_json:
            print(printable(f"Wrote {report}."))


def _print_figures(result: Evaluation | TimelineEvaluation) -> None:
    from reelkeep.report import evaluation as figures

    if isinstance(result, TimelineEvaluation):
        tables, findings = [figures.timeline_classes(result)], figures.timeline_findings(result)
    else:
        confusions = figures.confusions(result, MOST_CONFUSIONS_SHOWN)
        tables = [figures.classes(result), confusions, figures.groups(result)]
        findings = figures.findings(result)
    for table in tables:
        if table.rows:
            print_table(table.header, table.shown)
            print()
    for sentence in findings:
        print(printable(sentence))
