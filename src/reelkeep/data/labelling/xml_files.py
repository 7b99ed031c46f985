"""Parsing an export's XML within limits, from a file or from the archive that CVAT puts it in."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, iterparse

from defusedxml.ElementTree import iterparse as guarded_iterparse

from reelkeep.core.text import byte_size
from reelkeep.data.labelling.recording import NotAnExportError
from reelkeep.data.lists.tables import MOST_LIST_BYTES

IN_ARCHIVE = "annotations.xml"
MOST_ELEMENTS = 10_000_000  # Ten objects on every frame of nine hours of video.
MOST_INFLATION, INFLATION_MATTERS_FROM_BYTES = 500, 64 * 2**20
CHUNK_BYTES = 2**20
IN_PARTS = "export the videos in several parts"


@contextmanager
def open_xml(path: Path) -> Iterator[tuple[str, Iterator[Element]]]:
    """Give the root's tag and its children, which are parsed and let go one at a time."""
    with _opened(path) as file:
        _require_few_elements(file)
        file.seek(0)
        # Entities can be declared only above the root, so the slow, guarded parser stops there.
        _, root = next(guarded_iterparse(file, ["start"]))
        file.seek(0)
        yield root.tag, _children(file)


def _children(file: IO[bytes]) -> Iterator[Element]:
    events = iterparse(file, ["start"])
    _, root = next(events)
    for _ in events:
        if len(root) > 1:  # Every child but the last is complete.
            yield from root[:-1]
            del root[:-1]
    yield from root


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".zip":
        _require_size("it has", path.stat().st_size)
        with path.open("rb") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        found = [each for each in archive.infolist() if Path(each.filename).name == IN_ARCHIVE]
        if not found:
            raise NotAnExportError
        if found[1:]:
            raise ValueError("it holds several exports; unpack it, and give the folder")
        _require_size(f"its {IN_ARCHIVE} unpacks to", size := found[0].file_size)
        if size > max(INFLATION_MATTERS_FROM_BYTES, MOST_INFLATION * found[0].compress_size):
            raise ValueError(
                f"its {IN_ARCHIVE} unpacks to {byte_size(size)}, which is over the limit of "
                f"{MOST_INFLATION} times its packed size; if you trust it, unpack it yourself"
            )
        with archive.open(found[0]) as packed:
            yield packed


def _require_size(subject: str, size: int) -> None:
    if size > MOST_LIST_BYTES:
        limit = byte_size(MOST_LIST_BYTES)
        raise ValueError(f"{subject} {byte_size(size)}, over the limit of {limit}; {IN_PARTS}")


def _require_few_elements(file: IO[bytes]) -> None:
    count = 0
    for chunk in iter(partial(file.read, CHUNK_BYTES), b""):
        count += chunk.count(b"<") - chunk.count(b"</")
        if count > MOST_ELEMENTS:
            raise ValueError(f"it is over the limit of {MOST_ELEMENTS:,} XML elements; {IN_PARTS}")
