"""What every labelling tool's export says, before its videos are found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from reelkeep.core.text import listed


class NotAnExportError(ValueError):
    """A file is sound, but comes from another program."""


class Stretch(NamedTuple):
    """With `in_frames`, the first and the last frame from 0. Otherwise seconds. None is open."""

    label: str
    start: float | None = None
    end: float | None = None
    in_frames: bool = False


WHOLE = Stretch("")


@dataclass(frozen=True)
class Recording:
    """`names` are what the export calls the video, best first. `fps` is what frames count at.

    `extent` is the part of the video that was there to be labelled.
    """

    names: list[str]
    stretches: list[Stretch]
    split: str = ""
    group: str = ""
    fps: float | None = None
    tier: str | None = None
    extent: Stretch = WHOLE


def choose_tier(counts: Mapping[str, int], asked: str | None) -> str | None:
    """Return the tier to read, given how many labels each holds, or None if there are none."""
    filled = [name for name, count in counts.items() if count]
    choices = listed((f"{name!r} ({counts[name]})" for name in filled), 40)
    if asked is not None and asked not in counts:
        raise ValueError(f"it has no tier {asked!r}" + f", only {choices}" * bool(filled))
    if asked is None and len(filled) > 1:
        raise ValueError(f"it has labels in several tiers; choose one with --tier: {choices}")
    return next(iter(filled), None) if asked is None else asked
