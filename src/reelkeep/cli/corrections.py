"""The commands that correct a model: undo, forget, clips and rename."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import reelkeep
from reelkeep.cli import options
from reelkeep.cli.output import knowledge, print_json, print_moves, print_removal, print_table
from reelkeep.core.errors import SettingsError
from reelkeep.core.results import ClipInfo, Move, Removal
from reelkeep.core.text import counted, printable

FeaturesFrom = Annotated[
    list[Path] | None,
    Option(
        "--from",
        metavar="DATA",
        help="The clips' videos or feature file, if the model has not kept their features. May be "
        "repeated.",
    ),
]


def undo(model: options.ModelPath) -> None:
    """Take back the last change, unless it was a removal. One step is kept."""
    knows = knowledge(reelkeep.Learner.undo(model).info())
    print(printable(f"Took back the last change. {model} knows {knows}."))


def forget(
    model: options.ModelPath,
    names: Annotated[
        list[str] | None, Argument(metavar="[CLASS...]", help="The classes to remove.")
    ] = None,
    clips: Annotated[
        list[Path] | None,
        Option(metavar="DATA", help="Clips to remove, as videos or features. May be repeated."),
    ] = None,
    group: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A group whose clips are to be removed. May be repeated."),
    ] = None,
    camera: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A camera whose calibration is to go. May be repeated."),
    ] = None,
    alert: Annotated[
        list[str] | None, Option(metavar="NAME", help="An alert that is to go. May be repeated.")
    ] = None,
    data: FeaturesFrom = None,
    inexact: Annotated[
        bool,
        Option(
            "--inexact",
            help="Remove a class even if its clips' features are missing. Its share of the "
            "variances then stays.",
        ),
    ] = False,
    videos: options.Videos = None,
    tier: options.Tier = None,
    fps: options.Fps = None,
    gaps: options.Gaps = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
) -> None:
    """Remove classes, clips, groups, cameras or alerts, with what is stored of them, for good."""
    if sum(map(bool, [names, clips, group, camera, alert])) != 1:
        raise SettingsError(
            "Say what to forget in one way: CLASS..., --clips, --group, --camera or --alert.",
            "For several files or groups, repeat the flag before each.",
        )
    if (inexact and not names) or (data and (clips or camera or alert)):
        raise SettingsError("--inexact goes with CLASS, and --from with CLASS or --group.")
    settings = options.parse_settings(assignments)
    with reelkeep.Learner.open(
        model, method, backbone, settings=settings, device=device, create=False
    ) as learner:
        for name in dict.fromkeys(names or []):
            learner.forget(name, data=data or (), inexact=inexact)
        for name in dict.fromkeys(camera or []):
            learner.forget_camera(name)
        for name in dict.fromkeys(alert or []):
            learner.forget_alert(name)
        removals = (
            [learner.forget_clips(clips, videos=videos, tier=tier, fps=fps, gaps=gaps)]
            if clips
            else []
        )
        removals += (learner.forget_group(n, data=data or ()) for n in dict.fromkeys(group or []))
    for removal in removals:
        print_removal(removal)
    forgot = f"Forgot {', '.join(gone)}. " if (gone := names or camera or alert) else ""
    final = "" if alert else "This cannot be undone. "
    knows = counted(len(learner.classes), "class")
    print(printable(f"{forgot}{final}{model} knows {knows}."))


def clips(
    model: options.ModelToRead,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID...]", help="The clips to remove or to move.")
    ] = None,
    remove: Annotated[
        bool, Option("--remove", help="Remove the clips, as `forget` does. This cannot be undone.")
    ] = False,
    move: Annotated[bool, Option("--move", help="Move the clips to the class --to.")] = False,
    to: Annotated[str | None, Option(metavar="CLASS", help="It may be a new class.")] = None,
    data: FeaturesFrom = None,
    as_json: options.Json = False,
) -> None:
    """List a model's clips. Or --remove ID..., or --move ID... --to CLASS."""
    if not (ids or remove or move or data or to is not None):
        _print_clips(reelkeep.Learner.load(model).clips(), as_json)
        return
    if not ids or remove == move or move != (to is not None):
        raise SettingsError("To change clips, give --remove ID..., or --move ID... --to CLASS.")
    with reelkeep.Learner.open(model, create=False) as learner:
        if to is None:
            result: Removal | list[Move] = learner.remove_clips(ids, data=data or ())
        else:
            result = learner.move_clips(ids, to, data=data or ())
    if as_json:
        print_json(result)
    elif isinstance(result, Removal):
        print_removal(result)
        print("This cannot be undone.")
    elif result:
        print_moves(result)
    else:
        print(printable(f"These clips are in {to} already."))


def rename(
    model: options.ModelPath,
    old: Annotated[str, Argument(help="The class's name.")],
    new: Annotated[str, Argument(help="Its new name.")],
    merge: Annotated[
        bool, Option("--merge", help="Join it to the class NEW, if the model has that already.")
    ] = False,
) -> None:
    """Give a class another name, or join it to another class."""
    with reelkeep.Learner.open(model, create=False) as learner:
        before = len(learner.classes)
        learner.rename(old, new, merge=merge)
    done = "Joined" if len(learner.classes) < before else "Renamed"
    print(printable(f"{done} {old} to {new}."))


def _print_clips(listing: list[ClipInfo], as_json: bool) -> None:
    if as_json:
        for clip in listing:
            print_json(clip)
    else:
        rows = (["-" if cell is None else cell for cell in astuple(clip)] for clip in listing)
        print_table(["id", "name", "label", "group", "task"], rows, left=4)
