"""A backbone's files on disk: which of them hold its weights, their hash, and loading them."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelkeep.core.errors import BackboneError

# Some publishers ship only the second kind. transformers reads it without running any code.
WEIGHT_PATTERNS = ["model*.safetensors", "pytorch_model*.bin"]


@dataclass(frozen=True)
class Checkpoint:
    """A backbone's files. `name` finds them again: an alias, a hub name or an absolute path."""

    name: str
    folder: Path
    revision: str | None
    weights: str  # The hash of the weight files that are to be loaded.
    safetensors: bool

    def safetensors_files(self) -> set[Path]:
        """Return the safetensors files that `load` reads."""
        return _loaded_files(self.folder, WEIGHT_PATTERNS[0]) if self.safetensors else set()

    def load(self, class_name: str, **options: Any) -> Any:
        """Load one of transformers' classes in float32. Weights may be unused, but not missing."""
        import torch
        import transformers

        options |= {"dtype": torch.float32, "use_safetensors": self.safetensors}
        model_class = getattr(transformers, class_name)
        try:
            with _quiet(transformers.utils.logging), torch.random.fork_rng([]):
                model, report = model_class.from_pretrained(
                    self.folder, output_loading_info=True, **options
                )
        except Exception as error:  # safetensors, pickle and transformers share no error type.
            raise BackboneError(
                f"The backbone in {self.folder} cannot be loaded ({error}).",
                "Delete it and fetch it again.",
            ) from None
        if missing := sorted(report["missing_keys"]):
            cause = f"lacks weights, such as {missing[0]}"
            raise BackboneError(f"The backbone in {self.folder} {cause}.")
        return model


def weight_sets(folder: Path) -> list[list[Path]]:
    """List each complete set of weight files. A new model takes the first.

    Other programs may add a second format or a variant (model.fp16.safetensors) to a shared cache,
    so a stored model must still be able to find the set that it was made with.
    """
    sets: list[list[Path]] = []
    for pattern in WEIGHT_PATTERNS:
        files = sorted(filter(Path.is_file, folder.glob(pattern)))
        loaded = sorted(_loaded_files(folder, pattern))
        if all(map(Path.is_file, loaded)):
            sets += [files, loaded] if files and files != loaded else [loaded]
    return sets


def missing_weights(folder: Path) -> list[str]:
    """Name the files that the folder lacks for a complete set of weights."""
    if weight_sets(folder):
        return []
    begun = next((each for each in WEIGHT_PATTERNS if any(folder.glob(each))), WEIGHT_PATTERNS[0])
    return sorted(file.name for file in _loaded_files(folder, begun) if not file.is_file())


def weights_hash(files: list[Path]) -> str:
    hashes = list(map(_file_hash, files))
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def _loaded_files(folder: Path, pattern: str) -> set[Path]:
    """Return what transformers will read: one file, or else the shards that the index names."""
    whole = folder / pattern.replace("*", "")
    index = whole.with_name(f"{whole.name}.index.json")
    if whole.is_file():
        return {whole}
    if not index.is_file():
        return {index if any(folder.glob(pattern.replace("*", "*-of-*"))) else whole}
    try:
        return {folder / name for name in json.loads(index.read_bytes())["weight_map"].values()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BackboneError(f"{index} is damaged.", "Delete it and fetch it again.") from None


def _file_hash(file: Path) -> str:
    blob = file.readlink() if file.is_symlink() else file
    if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name):
        return blob.name  # The hub's cache names a large file by its SHA-256.
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
