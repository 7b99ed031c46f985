from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reelkeep.cli import options
from reelkeep.cli.output import plain, print_json
from reelkeep.core.errors import DataError


def predict(
    model: options.ModelPath,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Videos, folders, list files or feature files."),
    ],
    top: Annotated[int, Option(help="How many classes to list in the JSON.")] = 5,
    zero_shot: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[,NAME...]",
            help="Classes that were never taught, scored by their names. May be repeated.",
        ),
    ] = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Name the action in each clip: a line a clip, with its input, label and score."""
    from reelkeep.learner import Learner

    settings = options.parse_settings(assignments)
    learner = Learner.load(
        model,
        method=method,
        backbone=backbone,
        settings=settings,
        device=device,
        cache=not no_cache,
    )
    names = [name for given in zero_shot or [] for name in given.split(",")]
    predictions = learner.predict(inputs, top=top, skip_bad=skip_bad, zero_shot=names)
    if not predictions:
        raise DataError("None of the inputs can be used.")
    for prediction in predictions:
        if as_json:
            print_json(prediction)
        else:
            print(
                plain(prediction.input),
                plain(prediction.label),
                f"{prediction.score:.3f}",
                sep="\t",
            )
