"""Uploading a model to the Hugging Face hub."""

import logging
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import RepositoryNotFoundError

from reelkeep.core.errors import ModelError, Option, Remedy
from reelkeep.core.text import counted
from reelkeep.model.card import CARD, holdings
from reelkeep.model.files import SUFFIXES, own_files
from reelkeep.model.folder import ModelFolder
from reelkeep.model.hub import HubName, hub_errors, hub_name
from reelkeep.model.manifest import MANIFEST
from reelkeep.model.model import Model
from reelkeep.model.onset import with_corrections_fixed

log = logging.getLogger(__name__)

# The hub shows this file. It is written once, so that the owner can edit it.
README = "README.md"
INTRODUCTION = f"""---
library_name: reelkeep
pipeline_tag: video-classification
---

# A reelkeep model

[{CARD}]({CARD}) gives its classes, what it holds and its limits.

```sh
reelkeep predict {{}} CLIP
```
"""


def push(
    model: Model,
    destination: str | os.PathLike[str],
    public: bool,
    confirm: Callable[[str], bool] | None,
    keep_features: bool,
) -> str:
    """Upload the model alone, as one commit, and return the name of that revision."""
    if (name := hub_name(destination)) is None or name.revision:
        raise ModelError("give the place to upload to as hf://OWNER/NAME.", input=destination)
    api, kept = HfApi(), len(model.kept)
    model = model.changed(feature_files={}) if keep_features else _anonymous(model)
    with hub_errors(name, "uploaded"):
        files, parent = _existing(api, name, public)
    _say_what_is_shared(model, replaces=MANIFEST in files)
    if kept and not keep_features:
        log.info("The features and the names of %s stay behind.", counted(kept, "clip"))
    question = f"Upload the model to {name}, {'for everyone' if public else 'in private'}?"
    if confirm and not confirm(question):
        raise ModelError("Nothing was uploaded.")
    with tempfile.TemporaryDirectory() as scratch, hub_errors(name, "uploaded"):
        ModelFolder(folder := Path(scratch)).save(model, None)
        paths = [folder / MANIFEST, folder / CARD, *own_files(folder)]
        new: dict[str, Path | bytes] = {p.relative_to(folder).as_posix(): p for p in paths}
        if README not in files:
            new[README] = INTRODUCTION.format(name).encode()
        old = (file for file in files - new.keys() if file.partition("/")[0] in SUFFIXES)
        changes: list[CommitOperation] = list(map(CommitOperationAdd, new, new.values()))
        changes += map(CommitOperationDelete, old)
        if parent is None:
            api.create_repo(name.repository, private=not public)
        message = f"Upload a model of {counted(len(model.record.classes), 'class')}"
        commit = api.create_commit(
            name.repository, changes, commit_message=message, parent_commit=parent
        )
    return str(name._replace(revision=commit.oid))


def _anonymous(model: Model) -> Model:
    """Leave out the kept features, and the names of clips and groups, which may be people's."""
    record = model.record.with_notes(lambda _, clip: clip._replace(group=None))
    tunings = {name: replace(each, groups=()) for name, each in record.tunings.items()}
    return with_corrections_fixed(model.with_record(record).changed(tunings=tunings)).without_kept()


def _existing(api: HfApi, name: HubName, public: bool) -> tuple[set[str], str | None]:
    """Return the repository's files and last commit, unless it is no place for this model."""
    try:
        found = api.model_info(name.repository)
    except RepositoryNotFoundError:
        return set(), None
    if bool(found.private) == public:
        state, remedy = ("private", "Leave out") if found.private else ("public", "Give")
        raise ModelError(
            f"{name} is {state}, so nothing was uploaded.",
            Remedy(
                "{} {}, choose another name, or change the repository's visibility on the hub.",
                remedy,
                Option("public", True),
            ),
        )
    files = {file.rfilename for file in found.siblings or []}
    if MANIFEST not in files and files - {README, ".gitattributes", "LICENSE"}:
        raise ModelError(f"{name} holds something else, so it is left alone.", "Choose a new name.")
    return files, found.sha


def _say_what_is_shared(model: Model, replaces: bool) -> None:
    log.warning("The model holds %s.", "; ".join(holdings(model)))
    for spec in model.record.source.encoders:
        if Path(spec.backbone).is_absolute():
            log.warning("Its backbone is the folder %s, which is not uploaded.", spec.backbone)
    if replaces:
        log.warning(
            "It replaces the model that is there, which stays in the repository's history with "
            "all that it holds. If clips were removed for good, delete the repository first."
        )
