"""Finding and reading annotation files, and the clips that they list.

A clip is described here by the files and by its name alone, before any video is located. A reader's
errors say where a file goes wrong.
"""

import filecmp
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from reelkeep.core.errors import DataError
from reelkeep.data.folders import is_hidden
from reelkeep.data.lists.tables import COMMENT, read_text

Span = tuple[float, float]  # Start and end, in seconds.
VIDEO_SUFFIXES = (".avi", ".mp4", ".mkv", ".webm", ".mov", ".m4v", ".mpg", ".flv", ".3gp")
RANGE = re.compile(r"#t=(\d+(?:\.\d*)?(?:e-?\d+)?),(\d+(?:\.\d*)?(?:e-?\d+)?)$")
UCF_CLIP = re.compile(r"(v_[a-z]+_g\d\d)_c\d\d", re.IGNORECASE)
T = TypeVar("T")
ANNOTATION_SUFFIXES = (".txt", ".json", ".csv", ".pkl", ".pickle")
REMEDY = "Use the publisher's file, unchanged."


class Entry(NamedTuple):
    """One listed clip.

    `video` is a file's name without its suffix. `split` is train, or test for whichever of the
    publisher's splits is scored.
    """

    video: str
    label: str
    split: str
    span: Span | None = None

    @property
    def empty(self) -> bool:
        return self.span is not None and self.span[1] <= self.span[0]

    @property
    def name(self) -> str:
        return self.video + ("#t={:.10g},{:.10g}".format(*self.span) if self.span else "")


@dataclass(frozen=True)
class Listing:
    """The content of a data set's annotation files.

    `classes` are in the publisher's order. `absent` maps each split whose file is missing to that
    file's name. Only vCLIMB's files define `tasks`.
    """

    files: tuple[Path, ...]
    classes: tuple[str, ...]
    entries: tuple[Entry, ...]
    absent: Mapping[str, str] = field(default_factory=dict)
    tasks: tuple[tuple[str, ...], ...] = ()


class Name(NamedTuple):
    """A parsed file name.

    `video` is the same for every spelling of one video. `span` is the time range that the file
    holds.
    """

    video: str
    span: Span | None = None


class Files:
    """The annotation files below a folder, or one `named` file and those beside it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.named = None if path.is_dir() else path
        self._files = list(
            walk(path.parent, ANNOTATION_SUFFIXES, 0)
            if self.named
            else walk(path, ANNOTATION_SUFFIXES)
        )

    def all(self, pattern: str) -> list[Path]:
        return [file for file in self._files if re.fullmatch(pattern, file.name, re.IGNORECASE)]

    def one(self, pattern: str) -> Path | None:
        found = self.all(pattern)
        if self.named in found:
            return self.named
        for other in found[1:]:
            if not filecmp.cmp(found[0], other, shallow=False):
                raise self.ambiguous(found[0], other)
        return found[0] if found else None

    def ambiguous(self, first: Path, second: Path) -> DataError:
        return DataError(
            f"both {first} and {second} could be meant, and they differ.",
            "Give --annotations the right file, or a folder with only one of them.",
            input=self.path,
        )


def labels_of(entries: list[Entry]) -> tuple[str, ...]:
    return tuple(sorted({entry.label for entry in entries}))


def stem(path: str) -> str:
    """Strip a path's folders and all its video suffixes. Downloaders leave names like a.mp4.mkv."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", path)[-1])
    while name.lower().endswith(VIDEO_SUFFIXES):
        name = name.rpartition(".")[0]
    return name


def any_case(name: str) -> Name:
    """Parse a name, ignoring case: UCF-101 spells HandstandPushups in two ways."""
    return Name(name.casefold())


def source_video(clip: str) -> str:
    """Return what a clip was cut from: its file, or for UCF-101 its group."""
    path = clip.rpartition("#t=")[0] or clip
    group = UCF_CLIP.fullmatch(stem(path))
    return group[1].casefold() if group else path


def walk(folder: Path, suffixes: tuple[str, ...], depth: float = math.inf) -> Iterator[Path]:
    """Yield the files with these suffixes, at most `depth` folders down. Follow each link once."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here, real = Path(parent), os.path.realpath(parent)
        deeper = real not in seen and len(here.relative_to(folder).parts) < depth
        folders[:] = sorted(name for name in folders if deeper and not is_hidden(name))
        if real not in seen:
            seen.add(real)
            wanted = (n for n in names if n.lower().endswith(suffixes) and not is_hidden(n))
            yield from (here / name for name in sorted(wanted))


def read_lines(path: Path, pattern: str, example: str) -> list[tuple[str, ...]]:
    """Return the regex groups of `pattern` for each line that is not empty or a comment."""
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        text = unicodedata.normalize("NFC", line.strip())
        if not text or COMMENT.match(text):
            continue
        if not (match := re.fullmatch(pattern, text)):
            raise DataError(
                f"{path}, line {number}: {text[:80]!r} is not like {example!r}.", REMEDY
            )
        rows.append(match.groups())
    if not rows:
        raise DataError("the file is empty.", REMEDY, input=path)
    return rows


def read_json(path: Path, kind: type[T]) -> T:
    try:
        return checked(path, json.loads(read_text(path)), kind)
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {error.lineno}: not JSON, or cut off.", REMEDY) from None


def checked(path: Path, content: Any, kind: type[T]) -> T:
    try:
        return TypeAdapter(kind).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = "/".join(map(str, first["loc"])) or "the top"
        raise DataError(f"{path}, at {place}: {first['msg']}.", REMEDY) from None
