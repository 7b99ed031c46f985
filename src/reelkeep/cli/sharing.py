import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from reelkeep.cli import options
from reelkeep.cli.output import knowledge
from reelkeep.core.errors import ModelError, SettingsError
from reelkeep.core.text import printable

OnHub = Annotated[str, Argument(metavar="hf://OWNER/NAME", help="The model's place on the hub.")]


def push(
    model: options.ModelToRead,
    name: OnHub,
    public: Annotated[bool, Option("--public", help="Let everyone download it.")] = False,
    keep_features: Annotated[
        bool,
        Option(
            "--keep-features", help="Upload its kept features, and its clips' and groups' names."
        ),
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Upload without asking.")] = False,
) -> None:
    """Say what a model holds of its clips, and upload it to the Hugging Face hub, in private."""
    from reelkeep.learner import Learner

    learner, confirm = Learner.load(model), None if yes else _ask
    revision = learner.push(name, public=public, keep_features=keep_features, confirm=confirm)
    print(printable(f"Uploaded {revision}, {'for everyone' if public else 'in private'}."))


def _ask(question: str) -> bool:
    if not sys.stdin.isatty():
        raise SettingsError("Nothing was uploaded. Add --yes to upload without being asked.")
    return typer.confirm(question, err=True)


def pull(
    name: OnHub, folder: Annotated[Path, Argument(metavar="MODEL", help="A new or empty folder.")]
) -> None:
    """Copy a model from the Hugging Face hub to a folder, where it can go on learning."""
    from reelkeep.learner import Learner
    from reelkeep.storage.folder import ModelFolder
    from reelkeep.storage.hub import hub_name

    if hub_name(name) is None:
        raise ModelError(f"{name}: give the model to download as hf://OWNER/NAME.")
    if ModelFolder(folder).holds_model():
        raise ModelError(f"{folder}: it holds a model already. Name a new folder.")
    learner = Learner.load(name)
    learner.save(folder)
    print(printable(f"Downloaded {name}. {folder} knows {knowledge(learner.info())}."))
