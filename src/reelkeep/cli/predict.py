from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reelkeep.cli import options
from reelkeep.cli.models import load_for_prediction
from reelkeep.cli.output import print_json
from reelkeep.cli.timeline import Format, show_timelines
from reelkeep.core.errors import DataError, SettingsError
from reelkeep.core.text import printable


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
            help="Answer unknown for a clip unlike every class. It is on for timelines.",
        ),
    ] = None,
    reject_rate: options.RejectRate = None,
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
    from reelkeep.engine.rejection import REJECT_RATE

    of_timelines = {"window": window, "stride": stride, "format": form, "picture": picture}
    for name, value in of_timelines.items():
        if value is not None and not timeline:
            raise SettingsError(f"--{name} goes with --timeline. Add that, or leave it out.")
    if timeline and zero_shot:
        raise SettingsError("A timeline has only taught classes. Leave out --zero-shot.")
    if as_json and form not in (None, Format.JSON):
        raise SettingsError(f"--json and --format {form} ask for two formats. Leave one out.")
    reject = options.parse_rejection(reject, reject_rate)
    rate = REJECT_RATE if reject_rate is None else reject_rate

    learner = load_for_prediction(model, method, backbone, assignments, device, not no_cache)
    if timeline:
        show_timelines(
            inputs,
            lambda path: learner.timeline(
                path, window=window, stride=stride, reject=reject, reject_rate=rate
            ),
            Format.JSON if as_json else form or Format.TABLE,
            picture,
            skip_bad,
        )
        return
    names = options.parse_list(zero_shot)
    predictions = learner.predict(
        inputs, top=top, skip_bad=skip_bad, zero_shot=names, reject=bool(reject), reject_rate=rate
    )
    if not predictions:
        raise DataError("None of the inputs can be used.")
    for each in predictions:
        if as_json:
            print_json(each)
        else:
            print(printable(each.input), printable(each.label), f"{each.score:.3f}", sep="\t")
