"""What annotation files say, before any video is looked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

Span = tuple[float, float]  # Start and end, in seconds.


class Entry(NamedTuple):
    """One clip. `video` is a file's name without its suffix. `split` is train, or test for
    whichever of the publisher's splits is scored."""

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
    """`classes` are in the publisher's order. `absent` names the file of each split that is not
    at hand. Only vCLIMB's files hold `tasks`."""

    files: tuple[Path, ...]
    classes: tuple[str, ...]
    entries: tuple[Entry, ...]
    absent: Mapping[str, str] = field(default_factory=dict)
    tasks: tuple[tuple[str, ...], ...] = ()


def labels_of(entries: list[Entry]) -> tuple[str, ...]:
    return tuple(sorted({entry.label for entry in entries}))
