from typing import Annotated

from typer import Option

from reelkeep.cli import options
from reelkeep.cli.output import print_json, print_table
from reelkeep.core.ranks import rank
from reelkeep.core.text import byte_size, counted, printable, shortened
from reelkeep.methods.registry import DEFAULT_METHOD, METHODS
from reelkeep.training.torchrun import under_torchrun

FEW_CLIPS = 20


def learn(
    model: options.ModelPath,
    data: options.DataPath,
    method: Annotated[
        str | None, Option(help=f"{', '.join(METHODS)}. A new model uses {DEFAULT_METHOD}.")
    ] = None,
    backbone: options.Backbone = None,
    speed: options.Speed = None,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    seed: Annotated[int | None, Option(help="Seeds all randomness. A new model uses 0.")] = None,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Learn one task: the clips of DATA that are new to MODEL, which is made if need be."""
    from reelkeep.learner import Learner

    with (
        under_torchrun(device) as own_device,
        Learner.open(
            model,
            method,
            backbone,
            preset=preset,
            settings=options.parse_settings(assignments, speed),
            seed=seed,
            device=own_device,
            cache=not no_cache,
        ) as learner,
    ):
        report = learner.learn(data, skip_bad=skip_bad)
        if rank():
            return
    if as_json:
        print_json(report)
        return
    if report.learned:
        names = ", ".join(map(shortened, report.new_classes))
        new = f"new: {names}" if names else "none new"
        classes = counted(len(report.per_class), "class")
        print(printable(f"Learned {counted(report.learned, 'clip')} of {classes} ({new})."))
    else:
        print("Nothing new to learn.")
    if report.skipped:
        print(f"Skipped {counted(report.skipped, 'clip')} already learned, or repeated.")
    if report.problems:
        print(f"Skipped {counted(len(report.problems), 'unusable clip')}.")
    if report.cross_validation:
        print()
        rows = (
            [
                name,
                f"{own.accuracy:.0f}% of {own.clips}",
                ", ".join(f"{k} ({n})" for k, n in own.confused_with.items()),
            ]
            for name, own in report.cross_validation.items()
        )
        print_table(["new class", "cross-validated", "confused with (clips)"], rows)
        if min(own.clips for own in report.cross_validation.values()) < FEW_CLIPS:
            print(f"With under {FEW_CLIPS} clips per class, new footage often does much worse.")
        print()
    info = learner.info()
    knows = f"{counted(len(info.classes), 'class')} from {counted(len(info.tasks), 'task')}"
    print(printable(f"{model} knows {knows}, with {byte_size(info.memory.total)} of memory."))
