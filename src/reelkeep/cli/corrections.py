from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reelkeep.cli import options
from reelkeep.cli.output import knowledge
from reelkeep.core.errors import SettingsError
from reelkeep.core.text import counted, listed, printable


def undo(model: options.ModelPath) -> None:
    """Take back the last `learn`, `rename` or `merge`. One step is kept."""
    from reelkeep.learner import Learner

    knows = knowledge(Learner.undo(model).info())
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
    videos: options.Videos = None,
    tier: options.Tier = None,
    fps: options.Fps = None,
    gaps: options.Gaps = None,
    method: options.OwnMethod = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
) -> None:
    """Remove classes, clips or a group, with what is stored of them. This cannot be undone."""
    from reelkeep.learner import Learner

    if sum(map(bool, [names, clips, group])) != 1:
        raise SettingsError(
            "Say what to forget in one way: CLASS..., --clips or --group. For several files or "
            "groups, repeat the flag before each."
        )
    _require_model(model)
    settings = options.parse_settings(assignments)
    with Learner.open(model, method, backbone, settings=settings, device=device) as learner:
        for name in dict.fromkeys(names or []):
            learner.forget(name)
        removals = (
            [learner.forget_clips(clips, videos=videos, tier=tier, fps=fps, gaps=gaps)]
            if clips
            else []
        )
        removals += map(learner.forget_group, dict.fromkeys(group or []))
    for removal in removals:
        counts = listed(f"{count} of {name}" for name, count in removal.per_class.items())
        print(printable(f"Forgot {counted(removal.removed, 'clip')} ({counts})."))
        if removal.not_learned:
            print(f"Skipped {counted(removal.not_learned, 'clip')} that the model had not learned.")
        if removal.emptied_classes:
            print(printable(f"No clips are left of {', '.join(removal.emptied_classes)}."))
    forgot = f"Forgot {', '.join(names)}. " if names else ""
    knows = counted(len(learner.classes), "class")
    print(printable(f"{forgot}This cannot be undone. {model} knows {knows}."))
    if names:
        print("The feature cache may still hold their clips: see `reelkeep cache clear`.")


def rename(
    model: options.ModelPath,
    old: Annotated[str, Argument(help="The class's name.")],
    new: Annotated[str, Argument(help="Its new name.")],
) -> None:
    """Give a class another name."""
    from reelkeep.learner import Learner

    _require_model(model)
    with Learner.open(model) as learner:
        learner.rename(old, new)
    print(printable(f"Renamed {old} to {new}."))


def _require_model(model: Path) -> None:
    """Refuse a missing model, for which `Learner.open` would start a new one."""
    from reelkeep.storage.folder import ModelFolder
    from reelkeep.storage.manifest import read_manifest

    read_manifest(ModelFolder(model).path)
