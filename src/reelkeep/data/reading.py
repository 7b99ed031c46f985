"""The options for reading labels."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from reelkeep.core.errors import Option, Remedy, SettingsError
from reelkeep.data.clips import class_name

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Reading:
    """`Learner.learn` describes these. With `whole_gaps`, a gap is one clip, however long it is."""

    videos: PathLike | None = None
    tier: str | None = None
    fps: float | None = None
    gaps: str | None = None
    whole_gaps: bool = False

    def __post_init__(self) -> None:
        if self.videos is not None and not Path(self.videos).is_dir():
            raise SettingsError(
                "no such folder.",
                Remedy("{} is where the videos are.", Option("videos")),
                input=self.videos,
            )
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise SettingsError(
                f"{self.fps:g} is no frame rate.", Remedy("{} must be above 0.", Option("fps"))
            )
        if self.gaps is not None and not class_name(self.gaps):
            raise SettingsError(
                "A class name is empty.",
                Remedy(
                    "{} needs a name for the class of the unlabelled stretches.", Option("gaps")
                ),
            )

    @property
    def folder(self) -> Path | None:
        return None if self.videos is None else Path(self.videos)

    @property
    def given(self) -> list[Option]:
        """The options that the user gave."""
        names = "videos", "tier", "fps", "gaps"
        return [Option(name) for name in names if getattr(self, name) is not None]


AS_IT_IS = Reading()
