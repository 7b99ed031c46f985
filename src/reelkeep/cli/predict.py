"""The command predict, which uses a model or its export."""

import logging
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.output import as_csv, as_webvtt, clock, print_json, print_table
from reelkeep.core.errors import DataError, SettingsError, VideoError
from reelkeep.core.results import Timeline
from reelkeep.core.text import printable
from reelkeep.model.hub import is_export

log = logging.getLogger(__name__)


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    VTT = "vtt"


def predict(
    model: options.ModelOrExport,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Videos, folders, list files or feature files."),
    ],
    top: Annotated[int, Option(help="How many classes to list in the JSON.")] = 5,
    reject: Annotated[
        bool | None,
        Option(
            "--reject/--no-reject",
            help="Answer unknown for a clip unlike every class. It is on for timelines, unless "
            "the camera looks new.",
        ),
    ] = None,
    reject_rate: options.RejectRate = None,
    camera: options.Camera = None,
    zero_shot: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[,NAME...]",
            help="Classes that were never taught, scored by their names. May be repeated.",
        ),
    ] = None,
    timeline: Annotated[
        bool, Option("--timeline", help="Slide over long recordings, and give their segments.")
    ] = False,
    window: options.Window = None,
    stride: options.Stride = None,
    form: Annotated[Format | None, Option("--format", help="The format of a timeline.")] = None,
    picture: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw the timeline: .png, .svg or .pdf.")
    ] = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Name the action in each clip: one line per clip, with its input, label and score."""
    from reelkeep.model.rejection import REJECT_RATE

    of_timelines = {"window": window, "stride": stride, "format": form, "picture": picture}
    for name, value in of_timelines.items():
        if value is not None and not timeline:
            raise SettingsError(f"--{name} goes with --timeline.", "Add that, or leave it out.")
    if timeline and zero_shot:
        raise SettingsError("A timeline has only taught classes.", "Leave out --zero-shot.")
    if as_json and form not in (None, Format.JSON):
        raise SettingsError(f"--json and --format {form} ask for two formats.", "Leave one out.")
    reject = options.parse_rejection(reject, reject_rate)
    rate = REJECT_RATE if reject_rate is None else reject_rate

    learner = load_model_or_export(model, method, backbone, assignments, device, not no_cache)
    if timeline:
        _show_timelines(
            inputs,
            lambda path: learner.timeline(
                path, window=window, stride=stride, reject=reject, reject_rate=rate, camera=camera
            ),
            Format.JSON if as_json else form or Format.TABLE,
            picture,
            skip_bad,
        )
        return
    names = options.parse_list(zero_shot)
    predictions = learner.predict(
        inputs,
        top=top,
        skip_bad=skip_bad,
        zero_shot=names,
        reject=bool(reject),
        reject_rate=rate,
        camera=camera,
    )
    if not predictions:
        raise DataError("None of the inputs can be used.")
    for each in predictions:
        if as_json:
            print_json(each)
        else:
            print(printable(each.input), printable(each.label), f"{each.score:.3f}", sep="\t")


def load_model_or_export(
    model: Path,
    method: str | None,
    backbone: str | None,
    assignments: list[str] | None,
    device: str,
    cache: bool = True,
) -> "reelkeep.Learner | reelkeep.Export":
    if is_export(model):
        if method or backbone or assignments or device not in ("auto", "cpu"):
            raise SettingsError(
                "an export runs as it is, on the CPU.",
                "Leave out --method, --backbone, --set and --device.",
                input=model,
            )
        return reelkeep.Export(model)
    settings = options.parse_settings(assignments)
    return reelkeep.Learner.load(
        model, method=method, backbone=backbone, settings=settings, device=device, cache=cache
    )


def _show_timelines(
    inputs: Sequence[Path],
    timeline_of: Callable[[Path], Timeline],
    form: Format,
    picture: Path | None,
    skip_bad: bool,
) -> None:
    if len(inputs) > 1 and (picture or form is Format.VTT):
        raise SettingsError("A picture or a WebVTT file shows one recording.", "Give one input.")
    if picture:
        from reelkeep.report.timeline_plot import SUFFIXES, draw_timeline

        if picture.suffix.lower() not in SUFFIXES:
            raise SettingsError(f"--picture must end in {', '.join(SUFFIXES)}.", input=picture)
    done = 0
    for path in inputs:
        try:
            timeline = timeline_of(path)
        except VideoError as error:
            if not skip_bad:
                raise
            log.warning("Skipped %s", error)
            continue
        if form is Format.JSON:
            print_json(timeline)
        elif form is Format.CSV:
            print(as_csv(timeline, header=not done), end="")
        elif form is Format.VTT:
            print(as_webvtt(timeline), end="")
        else:
            print("\n" * bool(done) + printable(timeline.input))
            rows = (
                [s.label, clock(s.start), clock(s.end), f"{s.score:.3f}"] for s in timeline.segments
            )
            print_table(["label", "start", "end", "score"], rows)
        if picture:
            draw_timeline(timeline, picture)
        done += 1
    if not done:
        raise DataError("None of the inputs can be used.")
