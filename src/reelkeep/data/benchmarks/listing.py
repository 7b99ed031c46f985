"""Clips as annotation files and video names describe them, before any video is located."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

Span = tuple[float, float]  # Start and end, in seconds.
VIDEO_SUFFIXES = (".avi", ".mp4", ".mkv", ".webm", ".mov", ".m4v", ".mpg", ".flv", ".3gp")
RANGE = re.compile(r"#t=(\d+(?:\.\d*)?(?:e-?\d+)?),(\d+(?:\.\d*)?(?:e-?\d+)?)$")
UCF_CLIP = re.compile(r"(v_[a-z]+_g\d\d)_c\d\d", re.IGNORECASE)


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


def labels_of(entries: list[Entry]) -> tuple[str, ...]:
    return tuple(sorted({entry.label for entry in entries}))


class Name(NamedTuple):
    """A parsed file name.

    `video` is the same for every spelling of one video. `span` is the time range that the file
    holds.
    """

    video: str
    span: Span | None = None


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
