"""What every labelling tool's export says, before its videos are found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reelkeep.core.errors import DataError, Option, ReelkeepError, Remedy
from reelkeep.core.text import listed

MOST_STRETCHES = 1_000_000  # In one export, or one folder of them. EPIC-KITCHENS-100 has 90,000.


class NotAnExportError(ValueError):
    """A file is sound, but comes from another program."""


class NothingLabelledError(ReelkeepError):
    """An export gives no stretch. That does not show that nothing happens in its videos."""

    def __init__(self, cause: str, remedy: Remedy | str) -> None:
        super().__init__(cause, remedy)


class Stretch(NamedTuple):
    """With `in_frames`, the first and the last frame from 0. Otherwise seconds. None is open."""

    label: str
    start: float | None = None
    end: float | None = None
    in_frames: bool = False


WHOLE = Stretch("")


@dataclass(frozen=True)
class Recording:
    """`names` are what the export calls the video, best first.

    Frames count at `fps`, or as the video shows them. With `rate_unknown`, they count at a rate
    that the export does not give. `extents` are the parts of the video that were there to be
    labelled. With `tiers_are_classes`, the labels are the names of tiers, not the values in one.
    """

    names: list[str]
    stretches: list[Stretch]
    split: str = ""
    group: str = ""
    fps: float | None = None
    rate_unknown: bool = False
    tier: str | None = None
    tiers_are_classes: bool = False
    extents: Sequence[Stretch] = (WHOLE,)


def require_few_stretches(count: int) -> None:
    if count > MOST_STRETCHES:
        raise ValueError(
            f"it is over the limit of {MOST_STRETCHES:,} labelled stretches; export the videos in "
            "several parts, and give one at a time"
        )


def choose_tier(counts: Mapping[str, int], asked: str | None) -> str | None:
    """Return the tier to read, given how many labels each holds, or None if there are none."""
    filled = [name for name, count in counts.items() if count]
    choices = listed((f"{name!r} ({counts[name]})" for name in filled), 40)
    if asked is not None and asked not in counts:
        if filled:
            raise DataError(f"it has no tier {asked!r}, only {choices}.")
        raise DataError(f"it has no tier {asked!r}.", Remedy("Leave out {}.", Option("tier")))
    if asked is None and len(filled) > 1:
        raise DataError(
            "it has labels in several tiers.",
            Remedy("Choose one with {}: {}.", Option("tier"), choices),
        )
    return next(iter(filled), None) if asked is None else asked
