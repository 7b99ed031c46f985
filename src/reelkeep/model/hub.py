"""Models on the Hugging Face hub, named `hf://owner/name`, and fetching them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from reelkeep.core.errors import ModelError, ReelkeepError
from reelkeep.encoders.hub import explain
from reelkeep.model.files import SUFFIXES
from reelkeep.model.manifest import MANIFEST

MODEL_FILES = [MANIFEST, *(f"{kind}/*{suffix}" for kind, suffix in SUFFIXES.items())]


class HubName(NamedTuple):
    repository: str
    revision: str | None

    def __str__(self) -> str:
        return f"hf://{self.repository}" + (f"@{self.revision}" if self.revision else "")


def hub_name(model: str | os.PathLike[str]) -> HubName | None:
    """Return None for a folder. A `Path` has one slash after `hf:`, so that form counts too."""
    scheme, _, name = Path(model).as_posix().partition("/")
    if scheme != "hf:":
        return None
    if not (found := re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?", name)):
        raise ModelError(f"hf://{name}: a model on the hub is hf://OWNER/NAME, with any @REVISION.")
    return HubName(found[1], found[2])


def shown_name(model: str | os.PathLike[str]) -> str:
    return str(hub_name(model) or model)


def local_folder(model: str | os.PathLike[str]) -> Path:
    """Return the folder to read a model from. One on the hub is fetched into the hub's cache."""
    if (name := hub_name(model)) is None:
        return Path(model)
    from huggingface_hub import snapshot_download

    with hub_errors(name, "downloaded"):
        folder = Path(
            snapshot_download(name.repository, revision=name.revision, allow_patterns=MODEL_FILES)
        )
    if not (folder / MANIFEST).exists():
        raise ModelError(f"not a reelkeep model (it has no {MANIFEST}).", input=name)
    return folder


@contextmanager
def hub_errors(name: HubName, action: str) -> Iterator[None]:
    try:
        yield
    except ReelkeepError:
        raise
    except Exception as error:  # Each version of the hub client brings its own HTTP library.
        why, remedy = explain(error, name.repository)
        raise ModelError(f"the model could not be {action}: {why}", remedy, input=name) from None


def is_export(model: Path) -> bool:
    return model.suffix.lower() == ".onnx" and not model.is_dir() and model.parts[0] != "hf:"
