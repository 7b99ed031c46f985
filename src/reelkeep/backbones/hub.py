"""Finding a backbone's files: in a folder, in the hub's local cache, or on the hub."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from reelkeep.backbones.checkpoint import (
    WEIGHT_PATTERNS,
    Checkpoint,
    missing_weights,
    weight_sets,
    weights_hash,
)
from reelkeep.backbones.download import OWN_FOLDER, Download, announce, fetch, fetch_together, plan
from reelkeep.backbones.registry import ALIASES, hub_name
from reelkeep.core.errors import BackboneError
from reelkeep.core.progress import Progress
from reelkeep.core.spec import FeatureSpec

CONFIG = "config.json"
PROCESSOR_CONFIGS = "*processor_config.json"
TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]


def require_plausible(name: str) -> None:
    """Refuse what can be no backbone, without asking the hub."""
    if not (re.fullmatch(r"\w[\w.-]*/[\w.-]+", hub_name(name)) or Path(name).is_dir()):
        raise BackboneError(
            f"Backbone {name!r} was not found. Give --backbone one of {', '.join(ALIASES)}, "
            "a hub name such as owner/model, or the folder that holds its files."
        )


def download_backbones(backbones: Iterable[str | FeatureSpec], progress: Progress) -> None:
    """Download those of the backbones that are not on disk, and say first how much that is.

    A name stands for the newest weights, and a spec for those of its revision. Nothing is fetched
    if the hub refuses one of them.
    """
    downloads = []
    for each in backbones:
        name, revision = (each, None) if isinstance(each, str) else (each.backbone, each.revision)
        require_plausible(name)
        if not (_on_disk(name, revision) or _on_disk(name, None)):
            try:
                downloads.append(_plan_weights(name, revision))
            except BackboneError:  # A mirror may serve only the main branch.
                if revision is None:
                    raise
                downloads.append(_plan_weights(name, None))
    if downloads:
        announce(downloads)
        fetch_together(downloads, progress)


def find_checkpoint(name: str, weights: str | None = None) -> Checkpoint:
    """Find a backbone, and download it only if it is not complete on this machine.

    If its folder holds weights in several formats, those with the hash `weights` are preferred.
    """
    require_plausible(name)
    return _checkpoint(name, _on_disk(name, None) or _download_weights(name, None), weights)


def checkpoint_of(spec: FeatureSpec) -> Checkpoint:
    """Find the checkpoint with exactly the weights that `spec` names."""
    require_plausible(spec.backbone)
    for folder in _possible_folders(spec.backbone, spec.revision):
        checkpoint = _checkpoint(spec.backbone, folder, spec.weights)
        if checkpoint.weights == spec.weights:
            return checkpoint
    raise BackboneError(
        f"Backbone {spec.backbone} has changed since these features were made. "
        "Give --backbone a folder that holds the original weights."
    )


def config_folder(name: str) -> Path:
    """Return a folder with the backbone's config.json, without downloading its weights."""
    require_plausible(name)
    folder = _on_disk(name, None) or fetch(hub_name(name), None, [CONFIG])
    if not (folder / CONFIG).is_file():
        raise BackboneError(f"Backbone {name}: it has no {CONFIG}.")
    return folder


def require_tokenizer(checkpoint: Checkpoint) -> None:
    """Only text needs the tokenizer, so it is fetched apart from the weights."""
    missing = [name for name in TOKENIZER if not (checkpoint.folder / name).is_file()]
    if missing and checkpoint.revision:
        fetch(hub_name(checkpoint.name), checkpoint.revision, missing)
    if missing := [name for name in missing if not (checkpoint.folder / name).is_file()]:
        raise BackboneError(
            f"Backbone {checkpoint.name}: it has no {' and no '.join(missing)}, so it cannot read "
            "class names. Copy the tokenizer's files from the publisher's repository."
        )


def _is_folder(name: str) -> bool:
    return name not in ALIASES and Path(name).is_dir()


def _possible_folders(name: str, revision: str | None) -> Iterator[Path]:
    """Yield what is on disk before anything is downloaded, each with the pinned revision first."""
    on_disk = {each: _on_disk(name, each) for each in (revision, None)}
    yield from dict.fromkeys(filter(None, on_disk.values()))
    absent = [each for each, folder in on_disk.items() if folder is None]
    for each in absent:
        try:
            yield _download_weights(name, each)
        except BackboneError:  # A mirror may serve only the main branch.
            if each == absent[-1]:
                raise
    if revision and not _is_folder(name):  # The revision may hold its weights in a second format.
        with suppress(BackboneError):
            yield _download_weights(name, revision, WEIGHT_PATTERNS[::-1])


def _checkpoint(name: str, folder: Path, wanted: str | None) -> Checkpoint:
    if missing := _missing(folder):
        raise BackboneError(f"Backbone {name}: it has no {' and no '.join(missing)}.")
    name, revision = (str(folder), None) if _is_folder(name) else (name, folder.name)
    found = []
    for files in weight_sets(folder):
        safetensors = files[0].suffix == ".safetensors"
        found.append(Checkpoint(name, folder, revision, weights_hash(files), safetensors))
        if wanted in (None, found[-1].weights):
            return found[-1]
    return found[0]


def _on_disk(name: str, revision: str | None) -> Path | None:
    """Return the user's own folder, or else a complete copy in the hub's cache."""
    if _is_folder(name):
        return Path(name).resolve()
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(hub_name(name), CONFIG, revision=revision)
    except ValueError as error:
        raise BackboneError(f"Backbone {name!r} is not a hub name: {error}") from None
    complete = isinstance(config, str) and not _missing(Path(config).parent)
    return Path(str(config)).parent if complete else None


def _download_weights(
    name: str, revision: str | None, patterns: list[str] = WEIGHT_PATTERNS
) -> Path:
    announce([download := _plan_weights(name, revision, patterns)])
    folder = fetch(download.repository, revision, download.patterns)
    if missing := _missing(folder):  # Without a network, the client returns what it has cached.
        raise _not_whole(name, missing[0])
    return folder


def _plan_weights(
    name: str, revision: str | None, patterns: list[str] = WEIGHT_PATTERNS
) -> Download:
    """Plan to download the config files, and the weights in the first format that the hub has."""
    for pattern in patterns:
        whole = pattern.replace("*", "")
        wanted = [CONFIG, PROCESSOR_CONFIGS, pattern, f"{pattern}.index.json"]
        download = plan(hub_name(name), revision, wanted)
        if {whole, f"{whole}.index.json"} & set(download.files):
            return download
    raise _not_whole(name, WEIGHT_PATTERNS[0].replace("*", ""))


def _not_whole(name: str, missing: str) -> BackboneError:
    return BackboneError(
        f"Backbone {hub_name(name)} could not be downloaded whole: it has no {missing}.\n"
        f"Check the name and your connection. {OWN_FOLDER}"
    )


def _missing(folder: Path) -> list[str]:
    wanted = {CONFIG: CONFIG, "preprocessor_config.json": PROCESSOR_CONFIGS}
    missing = [name for name, pattern in wanted.items() if not any(folder.glob(pattern))]
    return missing + missing_weights(folder)
