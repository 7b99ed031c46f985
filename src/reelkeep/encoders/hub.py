"""Finding a backbone's files in a folder or in the hub's cache, and downloading them."""

import errno
import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from reelkeep.core.errors import BackboneError, Option, ReelkeepError, Remedy
from reelkeep.core.progress import Percentage, Progress
from reelkeep.core.spec import FeatureSpec
from reelkeep.core.text import byte_size
from reelkeep.encoders.checkpoint import (
    WEIGHT_PATTERNS,
    Checkpoint,
    missing_weights,
    weight_sets,
    weights_hash,
)
from reelkeep.encoders.registry import ALIASES, hub_name

log = logging.getLogger(__name__)

LOG_IN = "log in with `hf auth login` or HF_TOKEN"

OWN_FOLDER = Remedy("Or give {} a folder that holds its files.", Option("backbone"))

CONFIG = "config.json"
PROCESSOR_CONFIGS = "*processor_config.json"
TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]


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
        f"Backbone {spec.backbone} has changed since these features were made.",
        Remedy("Give {} a folder that holds the original weights.", Option("backbone")),
    )


def config_folder(name: str) -> Path:
    """Return a folder with the backbone's config.json, without downloading its weights."""
    require_plausible(name)
    folder = _on_disk(name, None) or _fetch(hub_name(name), None, [CONFIG])
    if not (folder / CONFIG).is_file():
        raise BackboneError(f"Backbone {name}: it has no {CONFIG}.")
    return folder


def require_tokenizer(checkpoint: Checkpoint) -> None:
    """Only text needs the tokenizer, so it is fetched apart from the weights."""
    missing = [name for name in TOKENIZER if not (checkpoint.folder / name).is_file()]
    if missing and checkpoint.revision:
        _fetch(hub_name(checkpoint.name), checkpoint.revision, missing)
    if missing := [name for name in missing if not (checkpoint.folder / name).is_file()]:
        raise BackboneError(
            f"Backbone {checkpoint.name}: it has no {' and no '.join(missing)}, so it cannot read "
            "class names.",
            "Copy the tokenizer's files from the publisher's repository.",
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
        _announce(downloads)
        _fetch_together(downloads, progress)


def require_plausible(name: str) -> None:
    """Refuse what can be no backbone, without asking the hub."""
    if not (re.fullmatch(r"\w[\w.-]*/[\w.-]+", hub_name(name)) or Path(name).is_dir()):
        raise BackboneError(
            f"Backbone {name!r} was not found.",
            Remedy(
                "Give {} one of {}, a hub name such as owner/model, or the folder that holds its "
                "files.",
                Option("backbone"),
                ", ".join(ALIASES),
            ),
        )


def explain(error: BaseException, repository: str) -> tuple[str, str]:
    """Say why the hub's client failed, in a cause that ends its line, and what helps."""
    chain = list(_causes(error))
    known = next(filter(None, (_known(each, repository) for each in chain)), None)
    cause, remedy = known or (_message(error), "Check the name and your connection.")
    return f"{cause.removesuffix('.')}.\n", remedy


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


def _missing(folder: Path) -> list[str]:
    wanted = {CONFIG: CONFIG, "preprocessor_config.json": PROCESSOR_CONFIGS}
    missing = [name for name, pattern in wanted.items() if not any(folder.glob(pattern))]
    return missing + missing_weights(folder)


class _Download(NamedTuple):
    """The files of a repository that match `patterns`. `size` counts those not yet on disk."""

    repository: str
    revision: str | None
    patterns: list[str]
    files: list[str]
    size: int


def _download_weights(
    name: str, revision: str | None, patterns: list[str] = WEIGHT_PATTERNS
) -> Path:
    _announce([download := _plan_weights(name, revision, patterns)])
    folder = _fetch(download.repository, revision, download.patterns)
    if missing := _missing(folder):  # Without a network, the client returns what it has cached.
        raise _not_whole(name, missing[0])
    return folder


def _plan_weights(
    name: str, revision: str | None, patterns: list[str] = WEIGHT_PATTERNS
) -> _Download:
    """Plan to download the config files, and the weights in the first format that the hub has."""
    for pattern in patterns:
        whole = pattern.replace("*", "")
        wanted = [CONFIG, PROCESSOR_CONFIGS, pattern, f"{pattern}.index.json"]
        download = _plan(hub_name(name), revision, wanted)
        if {whole, f"{whole}.index.json"} & set(download.files):
            return download
    raise _not_whole(name, WEIGHT_PATTERNS[0].replace("*", ""))


def _not_whole(name: str, missing: str) -> BackboneError:
    return BackboneError(
        f"Backbone {hub_name(name)} could not be downloaded whole: it has no {missing}.",
        "Check the name and your connection.",
        OWN_FOLDER,
    )


def _plan(repository: str, revision: str | None, patterns: list[str]) -> _Download:
    """Ask the hub what these patterns match, without fetching any of it."""
    from huggingface_hub import snapshot_download

    with _download_errors(repository):
        files = snapshot_download(
            repository, revision=revision, allow_patterns=patterns, tqdm_class=_bar(), dry_run=True
        )
    size = sum(file.file_size or 0 for file in files if file.will_download)
    return _Download(repository, revision, patterns, [file.filename for file in files], size)


def _announce(downloads: Sequence[_Download]) -> None:
    if total := sum(each.size for each in downloads):
        names = " and ".join(each.repository for each in downloads if each.size)
        size = byte_size(total)
        log.info("Downloading %s from the model hub: %s. This is done once.", names, size)


def _fetch_together(downloads: Sequence[_Download], progress: Progress) -> None:
    """Fetch these as one stage of progress."""
    total, earlier = max(sum(each.size for each in downloads), 1), 0
    with progress.stage("Downloading", 100) as advance:
        done = Percentage(advance)

        def received(count: float) -> None:
            done.reach(100 * (earlier + count) / total)

        for each in downloads:
            _fetch(each.repository, each.revision, each.patterns, _bar(received))
            received(each.size)
            earlier += each.size


def _fetch(repository: str, revision: str | None, patterns: list[str], bar: Any = None) -> Path:
    """Without a class of progress bars, the hub's client draws its own on a terminal."""
    from huggingface_hub import snapshot_download

    with _download_errors(repository):
        folder = snapshot_download(
            repository, revision=revision, allow_patterns=patterns, tqdm_class=bar
        )
    return Path(folder)


def _bar(received: Callable[[float], None] = lambda _: None) -> Any:
    """Return a class of bars that draw nothing, and call `received` with the bytes so far."""
    from huggingface_hub.utils.tqdm import tqdm

    lock = threading.Lock()  # Each file has a thread.

    class Reporting(tqdm):
        def __init__(self, *given: Any, **options: Any) -> None:
            super().__init__(*given, **options | {"disable": True})  # type: ignore[no-untyped-call]
            self._counts_bytes, self._count = options.get("unit") == "B", 0.0

        def update(self, n: float | None = 1) -> None:
            with lock:
                self._count += n or 0
                if self._counts_bytes:
                    received(self._count)

    return Reporting


@contextmanager
def _download_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except ReelkeepError:
        raise
    except Exception as error:  # Each version of the hub client brings its own HTTP library.
        cause, remedy = explain(error, repository)
        raise BackboneError(
            f"Backbone {repository} could not be downloaded: {cause}", remedy, OWN_FOLDER
        ) from None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The client wraps most causes in an error that blames the connection."""
    while error is not None:
        yield error
        error = error.__cause__


def _known(error: BaseException, repository: str) -> tuple[str, str] | None:
    from huggingface_hub import constants, errors

    page = f"{constants.ENDPOINT}/{repository}"
    elsewhere = f"or set HF_HOME to a folder elsewhere. The cache is {constants.HF_HUB_CACHE}."
    match error:
        case errors.GatedRepoError():
            return "it is gated", f"Ask for access at {page}, and then {LOG_IN}."
        case errors.RepositoryNotFoundError():
            remedy = f"Check the name. For a private one, {LOG_IN}."
            return "it was not found, or it is private", remedy
        case errors.RevisionNotFoundError():
            return "that revision was not found", f"See which ones it has at {page}."
        case errors.OfflineModeIsEnabled():
            return "the hub's client is set to work offline", "Unset HF_HUB_OFFLINE."
        case errors.HfHubHTTPError():
            status = error.response.status_code
            cause = f"the hub answered {status} ({error.server_message or _message(error)})"
            if status in (401, 403):
                return cause, f"Check your access, and {LOG_IN}."
            return cause, "Try again later." if status == 429 or status >= 500 else f"See {page}."
        case OSError(errno=errno.EACCES | errno.EROFS):
            return _message(error), f"Make it writable, {elsewhere}"
    # The client's compiled downloader gives the system's words, but no error number.
    if any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT)):
        return "the disk is full", f"Free some space, {elsewhere}"
    # Each version of the client brings its own HTTP library, and they share this name.
    if any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
        cause = f"{constants.ENDPOINT} cannot be reached ({_message(error)})"
        return cause, "Check your connection and any proxy."
    return None


def _message(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
