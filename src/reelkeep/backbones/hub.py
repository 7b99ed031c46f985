"""Finding a backbone's files: in a folder, in the hub's local cache, or on the hub."""

import hashlib
import logging
import re
from dataclasses import dataclass
from pathlib import Path

from reelkeep.backbones.registry import ALIASES, hub_name
from reelkeep.core.errors import BackboneError
from reelkeep.core.spec import FeatureSpec

log = logging.getLogger(__name__)

CONFIGS = ["config.json", "preprocessor_config.json"]
# Some publishers ship only the second kind. transformers reads it without running any code.
WEIGHT_PATTERNS = ["model*.safetensors", "pytorch_model*.bin"]
TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]


@dataclass(frozen=True)
class Checkpoint:
    """`name` finds the checkpoint again: an alias, a hub name or an absolute path."""

    name: str
    folder: Path
    revision: str | None

    def weights_hash(self) -> str:
        hashes = [_file_hash(file) for file in _weight_files(self.folder)]
        return (
            hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
        )


def require_plausible(name: str) -> None:
    """Refuse what can be no backbone, without asking the hub."""
    if not (re.fullmatch(r"\w[\w.-]*/[\w.-]+", hub_name(name)) or Path(name).is_dir()):
        raise BackboneError(
            f"Backbone {name!r} was not found. Give --backbone one of {', '.join(ALIASES)}, "
            "a hub name such as owner/model, or the folder that holds its files."
        )


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """The hub is contacted only for files that are not on this machine yet."""
    require_plausible(name)
    if name not in ALIASES and Path(name).is_dir():
        checkpoint = Checkpoint(str(Path(name).resolve()), Path(name).resolve(), None)
    else:
        folder = _cached(hub_name(name), revision) or _download_weights(hub_name(name), revision)
        checkpoint = Checkpoint(name, folder, folder.name)
    if missing := _missing(checkpoint.folder):
        raise BackboneError(f"Backbone {name}: it has no {' and no '.join(missing)}.")
    return checkpoint


def checkpoint_of(spec: FeatureSpec) -> Checkpoint:
    """The checkpoint with exactly the weights that `spec` names."""
    for revision in dict.fromkeys([None, spec.revision]):
        checkpoint = find_checkpoint(spec.backbone, revision)
        if checkpoint.weights_hash() == spec.weights:
            return checkpoint
    raise BackboneError(
        f"Backbone {spec.backbone} has changed since these features were made. "
        "Give --backbone a folder that holds the original weights."
    )


def require_tokenizer(checkpoint: Checkpoint) -> None:
    """Only text needs the tokenizer, so it is fetched apart from the weights."""
    missing = [name for name in TOKENIZER if not (checkpoint.folder / name).is_file()]
    if missing and checkpoint.revision:
        _download(hub_name(checkpoint.name), checkpoint.revision, missing)
    if missing := [name for name in missing if not (checkpoint.folder / name).is_file()]:
        raise BackboneError(
            f"Backbone {checkpoint.name}: it has no {' and no '.join(missing)}, so it cannot read "
            "class names. Copy the tokenizer's files from the publisher's repository."
        )


def _cached(repository: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, CONFIGS[0], revision=revision)
    except ValueError as error:
        raise BackboneError(f"Backbone {repository!r} is not a hub name: {error}") from None
    complete = isinstance(config, str) and not _missing(Path(config).parent)
    return Path(str(config)).parent if complete else None


def _download_weights(repository: str, revision: str | None) -> Path:
    log.info("Downloading %s from the model hub.", repository)
    for pattern in WEIGHT_PATTERNS:
        folder = _download(repository, revision, [*CONFIGS, pattern, pattern + ".index.json"])
        if _weight_files(folder):
            break
    return folder


def _download(repository: str, revision: str | None, wanted: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))
    except Exception as error:  # Each version of the hub client brings its own HTTP library.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise BackboneError(
            f"Backbone {repository} could not be downloaded from the model hub: {cause}\n"
            "Check the name and your connection, or give --backbone a folder that holds its files."
        ) from None


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHT_PATTERNS)), [])


def _missing(folder: Path) -> list[str]:
    missing = [name for name in CONFIGS if not (folder / name).is_file()]
    return missing if _weight_files(folder) else [*missing, "model.safetensors"]


def _file_hash(file: Path) -> str:
    blob = file.readlink() if file.is_symlink() else file
    if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name):
        return blob.name  # The hub's cache names a large file by its SHA-256.
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
