"""The commands evaluate and tune."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.errors import SettingsError
from reelkeep.core.evaluation import AlertEvaluation, Evaluation, TimelineEvaluation
from reelkeep.core.text import printable

if TYPE_CHECKING:
    from reelkeep.data.sources import DataSet

Result = Evaluation | TimelineEvaluation | AlertEvaluation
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
    alerts: Annotated[
        bool, Option("--alerts", help="Score the alerts that `watch` raises in whole recordings.")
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

    if alerts and (timeline or zero_shot or {window, stride, reject, reject_rate} != {None}):
        raise SettingsError(
            "--alerts runs the alerts as they were tuned.",
            "Leave out --timeline, --window, --stride, --zero-shot and the flags of rejection.",
        )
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
    clips = open_data(data, reading=Reading(videos, tier, fps, gaps, whole_gaps=timeline or alerts))
    if report:
        require_writable(report, "report", ".html")
    shared: dict[str, Any] = {"split": split, "skip_bad": skip_bad, "camera": camera}
    rate = REJECT_RATE if reject_rate is None else reject_rate
    result: Result
    if alerts:
        result = learner.evaluate_alerts(clips, **shared)
    elif timeline:
        result = learner.evaluate_timeline(
            clips, window=window, stride=stride, reject=reject, reject_rate=rate, **shared
        )
    else:
        result = learner.evaluate(
            clips, zero_shot=zero_shot, reject=bool(reject), reject_rate=rate, **shared
        )
    _show(result, as_json, report, shown_name(model), digest, learner, clips)


def tune(
    model: options.ModelPath,
    data: Annotated[
        Path,
        Argument(metavar="DATA", help="Labelled recordings: a list with times, or an export."),
    ],
    alert: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=CLASS[,CLASS...]",
            help="An alert and its classes. May be repeated. The default is the model's alerts.",
        ),
    ] = None,
    false_per_hour: Annotated[
        float, Option(metavar="N", help="The most false alerts per hour that each may raise.")
    ] = 1,
    window: Annotated[
        float | None, Option(metavar="SECONDS", help="The window, if it is not to be chosen.")
    ] = None,
    split: Annotated[
        str | None, Option(help="train, val or test. The default is all but test.")
    ] = None,
    camera: options.Camera = None,
    report: Annotated[
        Path | None,
        Option(metavar="F.html", help="Also write a page with each miss and each false alert."),
    ] = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    videos: options.Videos = None,
    tier: options.Tier = None,
    fps: options.Fps = None,
    gaps: options.Gaps = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Choose and store the settings of alerts, for a budget of false alerts per hour."""
    from reelkeep.core.files import require_writable
    from reelkeep.data.reading import Reading
    from reelkeep.data.sources import open_data

    alerts = _parse_alerts(alert or [])
    clips = open_data(data, reading=Reading(videos, tier, fps, gaps, whole_gaps=True))
    if report:
        require_writable(report, "report", ".html")
    shared: dict[str, Any] = {"window": window, "split": split, "camera": camera}
    with reelkeep.Learner.open(
        model, method, backbone, device=device, cache=not no_cache, create=False
    ) as learner:
        result = learner.tune(
            clips, alerts, false_per_hour=false_per_hour, skip_bad=skip_bad, **shared
        )
    digest = reelkeep.SavedModel(model).revision().current
    _show(result, as_json, report, str(model), digest, learner, clips)


def _parse_alerts(given: list[str]) -> dict[str, list[str]]:
    alerts: dict[str, list[str]] = {}
    for text in given:
        name, _, classes = (part.strip() for part in text.partition("="))
        if not (name and classes) or name in alerts:
            raise SettingsError(
                f"--alert {text} is not NAME=CLASS[,CLASS...] with a name of its own.",
                "Write it as in fall=fall,fallen.",
            )
        alerts[name] = options.parse_list([classes])
    return alerts


def _show(
    result: Result,
    as_json: bool,
    report: Path | None,
    name: str,
    digest: str,
    learner: "reelkeep.Learner",
    clips: "DataSet",
) -> None:
    (print_json if as_json else _print_figures)(result)
    if report:
        from reelkeep.report.evaluation_page import write_page

        write_page(report, result, name, digest, learner.info(), clips)
        if not as_json:
            print(printable(f"Wrote {report}."))


def _print_figures(result: Result) -> None:
    from reelkeep.report import evaluation as figures

    if isinstance(result, AlertEvaluation):
        from reelkeep.report import alerts

        tables, findings = (
            [alerts.settings(result), alerts.figures(result)],
            alerts.findings(result),
        )
    elif isinstance(result, TimelineEvaluation):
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
