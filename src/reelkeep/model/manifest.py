"""model.json: the one file of a model that is ever replaced."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, StringConstraints, ValidationError

from reelkeep.core.errors import Command, ModelError, Remedy

MANIFEST = "model.json"
FORMAT = "reelkeep-model"
FORMAT_VERSION = 3

Digest = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


class Manifest(BaseModel):
    format: Literal["reelkeep-model"] = "reelkeep-model"
    format_version: Literal[1, 2, 3] = 3
    current: Digest
    previous: Digest | None


def damaged(folder: Path, cause: str) -> ModelError:
    return ModelError(f"the model is damaged: {cause}.", "Restore it from a backup.", input=folder)


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        cause = f"not a model (it has no {MANIFEST})" if folder.exists() else "no such model"
        raise ModelError(
            f"{cause}.", Remedy("{} makes one.", Command("learn")), input=folder
        ) from None
    except OSError as error:
        raise ModelError(f"cannot be read: {error.strerror}.", input=folder) from None
    except ValueError:
        raise damaged(folder, f"{MANIFEST} is not JSON") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ModelError(
            f"not a reelkeep model; its {MANIFEST} is another program's.", input=folder
        )
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelError(
            f"written by a newer reelkeep (format version {version}; this one reads up to "
            f"{FORMAT_VERSION}).",
            "Upgrade reelkeep.",
            input=folder,
        )
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise damaged(folder, f"{MANIFEST} has a bad {error.errors()[0]['loc'][0]}") from None
