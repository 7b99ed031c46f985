"""A backbone's files on disk: which of them hold its weights, their hash, and loading them."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelkeep.core.errors import BackboneError

# Some publishers ship only the second kind. transformers reads it without running any code.
WEIGHT_PATTERNS = ["model*.safetensors", "pytorch_model*.bin"]
SHARD = re.compile(r"(model|pytorch_model)-\d+-of-(\d+)(\.\w+)")


@dataclass(frozen=True)
class Checkpoint:
    """A backbone's files. `name` finds them again: an alias, a hub name or an absolute path."""

    name: str
    folder: Path
    revision: str | None
    weights: str  # The hash of the weight files that are to be loaded.
    safetensors: bool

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
                f"The backbone in {self.folder} cannot be loaded ({error}). "
                "Delete it and fetch it again."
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
        whole = [file for file in files if file.name == pattern.replace("*", "")]
        shards = [file for file in files if SHARD.fullmatch(file.name)]
        shards = [] if _missing_shards(shards) else shards
        if loaded := whole or shards:
            sets += [files] if files == loaded else [files, loaded]
    return sets


def missing_weights(folder: Path) -> list[str]:
    """Name the files that the folder lacks for a complete set of weights."""
    if weight_sets(folder):
        return []
    shards = [file for file in sorted(folder.iterdir()) if SHARD.fullmatch(file.name)]
    return _missing_shards(shards) or ["model.safetensors"]


def weights_hash(files: list[Path]) -> str:
    hashes = list(map(_file_hash, files))
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def _missing_shards(shards: list[Path]) -> list[str]:
    if not (shards and (match := SHARD.fullmatch(shards[0].name))):
        return []
    stem, count, suffix = match.groups()
    names = [f"{stem}-{n + 1:0{len(count)}}-of-{count}{suffix}" for n in range(int(count))]
    names.append(f"{stem}{suffix}.index.json")
    return [name for name in names if not shards[0].with_name(name).is_file()]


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
