"""The frames sampled from a clip."""

from dataclasses import dataclass, replace
from typing import Self

from reelkeep.core.arrays import Pixels


@dataclass(frozen=True)
class Sample:
    """`damage` says what is wrong with a clip that could be read only in part.

    `doubts` say how a sound clip may differ from what the user meant. `seconds` is the duration
    that the frames were spread over, or None for a clip without a clock, such as a frame folder.
    """

    frames: list[Pixels]
    damage: str | None = None
    seconds: float | None = None
    doubts: tuple[str, ...] = ()

    def doubted(self, *doubts: str) -> Self:
        return replace(self, doubts=(*self.doubts, *doubts))
