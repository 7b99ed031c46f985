from pathlib import Path
from typing import Annotated

from typer import Argument

from reelkeep.cli import options
from reelkeep.core.text import counted, printable


def undo(model: options.ModelPath) -> None:
    """Take back the last `learn` or `rename`. One step is kept."""
    from reelkeep.learner import Learner

    info = Learner.undo(model).info()
    knows = f"{counted(len(info.classes), 'class')} from {counted(len(info.tasks), 'task')}"
    print(printable(f"Took back the last change. {model} knows {knows}."))


def forget(
    model: options.ModelPath,
    names: Annotated[list[str], Argument(metavar="CLASS...", help="The classes to remove.")],
    method: options.OwnMethod = None,
) -> None:
    """Remove classes, with what is stored of their clips. This cannot be undone."""
    from reelkeep.learner import Learner

    _require_model(model)
    with Learner.open(model, method, device="cpu") as learner:
        for name in dict.fromkeys(names):
            learner.forget(name)
    knows = counted(len(learner.classes), "class")
    print(printable(f"Forgot {', '.join(names)}. This cannot be undone. {model} knows {knows}."))
    print("The feature cache may still hold features of those clips: see `reelkeep cache clear`.")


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
    from reelkeep.storage.manifest import read_manifest

    read_manifest(model)
