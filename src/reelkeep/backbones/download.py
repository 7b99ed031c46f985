"""Downloading backbones' files into the hub's cache, with their size said first."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from reelkeep.backbones.hub_errors import explain
from reelkeep.core.errors import BackboneError, ReelkeepError
from reelkeep.core.progress import Percentage, Progress
from reelkeep.core.text import byte_size

log = logging.getLogger(__name__)

OWN_FOLDER = "Or give --backbone a folder that holds its files."


class Download(NamedTuple):
    """The files of a repository that match `patterns`. `size` counts those not yet on disk."""

    repository: str
    revision: str | None
    patterns: list[str]
    files: list[str]
    size: int


def plan(repository: str, revision: str | None, patterns: list[str]) -> Download:
    """Ask the hub what these patterns match, without fetching any of it."""
    from huggingface_hub import snapshot_download

    with _download_errors(repository):
        files = snapshot_download(
            repository, revision=revision, allow_patterns=patterns, tqdm_class=_bar(), dry_run=True
        )
    size = sum(file.file_size or 0 for file in files if file.will_download)
    return Download(repository, revision, patterns, [file.filename for file in files], size)


def announce(downloads: Sequence[Download]) -> None:
    if total := sum(each.size for each in downloads):
        names = " and ".join(each.repository for each in downloads if each.size)
        size = byte_size(total)
        log.info("Downloading %s from the model hub: %s. This is done once.", names, size)


def fetch_together(downloads: Sequence[Download], progress: Progress) -> None:
    """Fetch these as one stage of progress."""
    total, earlier = max(sum(each.size for each in downloads), 1), 0
    with progress.stage("Downloading", 100) as advance:
        done = Percentage(advance)

        def received(count: float) -> None:
            done.reach(100 * (earlier + count) / total)

        for each in downloads:
            fetch(each.repository, each.revision, each.patterns, _bar(received))
            received(each.size)
            earlier += each.size


def fetch(repository: str, revision: str | None, patterns: list[str], bar: Any = None) -> Path:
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
        raise BackboneError(
            f"Backbone {repository} could not be downloaded: {explain(error, repository)} "
            f"{OWN_FOLDER}"
        ) from None
