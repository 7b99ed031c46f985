from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reelkeep.cli import options
from reelkeep.cli.output import knowledge
from reelkeep.core.errors import ModelError, SettingsError
from reelkeep.core.text import counted, printable


def merge(
    models: Annotated[list[Path], Argument(metavar="MODEL MODEL...", help="The models to join.")],
    out: Annotated[Path, Option(metavar="MODEL", help="A new folder, or one of the models.")],
    join_groups: Annotated[
        bool,
        Option(
            "--join-groups",
            help="Take groups of the same name for the same. Otherwise they become SITE/NAME.",
        ),
    ] = False,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
) -> None:
    """Join models into the one that learning all their clips would give."""
    from reelkeep.learner import Learner
    from reelkeep.storage.folder import ModelFolder

    if len(models) < 2:
        raise SettingsError("Give at least two models to merge.")
    if ModelFolder(out).holds_model() and out.resolve() not in [each.resolve() for each in models]:
        raise ModelError(f"{out}: it holds another model. Merge that too, or name a new folder.")
    settings = options.parse_settings(assignments)
    learner, *others = (Learner.load(each, settings=settings, device=device) for each in models)
    for other in others:
        learner.merge(other, join_groups=join_groups)
    learner.save(out)
    info = learner.info()
    clips = counted(sum(info.clips.values()), "clip")
    print(printable(f"Merged {len(models)} models. {out} knows {knowledge(info)}, with {clips}."))
