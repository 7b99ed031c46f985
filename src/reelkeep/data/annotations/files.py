"""Finding annotation files, and reading them with errors that say where they go wrong."""

import filecmp
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from reelkeep.core.errors import DataError

T = TypeVar("T")

SUFFIXES = (".txt", ".json", ".csv", ".pkl", ".pickle")
REMEDY = "Use the publisher's file, unchanged."


def walk(folder: Path, suffixes: tuple[str, ...], depth: float = math.inf) -> Iterator[Path]:
    """Files with these suffixes, at most `depth` folders down. Links are followed, once each."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here, real = Path(parent), os.path.realpath(parent)
        deeper = real not in seen and len(here.relative_to(folder).parts) < depth
        folders[:] = sorted(name for name in folders if deeper and not name.startswith("."))
        if real not in seen:
            seen.add(real)
            wanted = (n for n in names if n.lower().endswith(suffixes) and not n.startswith("."))
            yield from (here / name for name in sorted(wanted))


class Files:
    """The annotation files below a folder, or one `named` file and those beside it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.named = None if path.is_dir() else path
        self._files = list(walk(path.parent, SUFFIXES, 0) if self.named else walk(path, SUFFIXES))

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
            f"{self.path}: both {first} and {second} could be meant, and they differ. "
            "Give --annotations the right file, or a folder with only one of them."
        )


def read_lines(path: Path, pattern: str, example: str) -> list[tuple[str, ...]]:
    """The groups of `pattern` in each line that is not empty."""
    rows = []
    for number, line in enumerate(_text(path).split("\n"), 1):
        if match := re.fullmatch(pattern, line.strip()):
            rows.append(match.groups())
        elif line.strip():
            raise DataError(
                f"{path}, line {number}: {line.strip()[:80]!r} is not like {example!r}. {REMEDY}"
            )
    if not rows:
        raise DataError(f"{path}: the file is empty. {REMEDY}")
    return rows


def read_json(path: Path, kind: type[T]) -> T:
    try:
        return checked(path, json.loads(_text(path)), kind)
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {error.lineno}: not JSON, or cut off. {REMEDY}") from None


def checked(path: Path, content: Any, kind: type[T]) -> T:
    try:
        return TypeAdapter(kind).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = "/".join(map(str, first["loc"])) or "the top"
        raise DataError(f"{path}, at {place}: {first['msg']}. {REMEDY}") from None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path}: not text in UTF-8. {REMEDY}") from None
