"""Labelled clips, before they are encoded."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from PIL import Image

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import DataError
from reelkeep.core.results import Problem
from reelkeep.video.pictures import as_frames, sample_frames
from reelkeep.video.reader import sample_clip, sample_together
from reelkeep.video.rendering import PLAIN, Rendering, Sample

MOST_CLIPS = 5_000_000  # In one list or feature file. Kinetics-700 has 650,000.
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
HELD_OUT_SPLITS = ("val", "test")


def class_name(text: str) -> str:
    """Normalise a class name, so that names that look the same are equal on every system."""
    printable = text.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", printable).strip()


@dataclass(frozen=True)
class Clip:
    """A video file, a time range of one, a frame folder, or `frames`, whose `path` is only a name.

    An empty `label`, `split` or `group` means none. `fault` says why it is unusable, if that is
    known.
    """

    path: Path
    label: str = ""
    split: str = ""
    start_seconds: float | None = None
    end_seconds: float | None = None
    hash: str = ""
    fault: str | None = None
    group: str = ""  # The person, site or recording that it comes from.
    frames: Pixels | None = field(default=None, compare=False, repr=False)
    file_hash: str = field(default="", compare=False, repr=False)
    whole_hash: str = field(default="", compare=False, repr=False)  # Its hash without a range.
    # The start and end of the whole event, if the clip is only a piece of it.
    piece_of: tuple[float, float] | None = field(default=None, compare=False)
    gap: bool = field(default=False, compare=False)  # Whether its list left it without a label.
    shown_path: str = field(default="", compare=False)  # Its user's name for a temporary file.

    @property
    def name(self) -> str:
        return self.named(str(self.path))

    def named(self, path: str) -> str:
        """Return the name that the clip would have under another path."""
        if not self.is_range:
            return path
        end = "" if self.end_seconds is None else f",{self.end_seconds:.10g}"
        return f"{path}#t={self.start_seconds or 0:.10g}{end}"

    @property
    def is_range(self) -> bool:
        return self.start_seconds is not None or self.end_seconds is not None

    def sample(self, positions: Floats, rendering: Rendering = PLAIN) -> Sample:
        if self.frames is not None:
            return sample_frames(self.path, self.frames, positions, rendering)
        return sample_clip(self.path, positions, self.start_seconds, self.end_seconds, rendering)

    def samples(self, positions: Sequence[Floats], renderings: Sequence[Rendering]) -> list[Sample]:
        """Sample the clip in several ways at once, which saves decoding it again."""
        if self.frames is not None:
            return list(map(self.sample, positions, renderings))
        times = self.start_seconds, self.end_seconds
        return sample_together(self.path, positions, *times, renderings)

    def problem(self, cause: str) -> Problem:
        return Problem(self.name, cause)


@dataclass(frozen=True)
class ClipSet:
    """The clips that were read from `source`. `problems` are those left out.

    `background` is the class of the recordings' unlabelled stretches, if they were given one.
    """

    source: str
    clips: tuple[Clip, ...]
    problems: tuple[Problem, ...] = ()
    background: str | None = None

    def __len__(self) -> int:
        return len(self.clips)

    @property
    def ids(self) -> list[str]:
        return [clip.name for clip in self.clips]

    @property
    def labels(self) -> list[str]:
        return [clip.label for clip in self.clips]

    @property
    def splits(self) -> list[str]:
        return [clip.split for clip in self.clips]

    @property
    def hashes(self) -> list[str]:
        return [clip.hash for clip in self.clips]

    @property
    def groups(self) -> list[str]:
        return [clip.group for clip in self.clips]

    def select(self, rows: Sequence[int]) -> Self:
        return replace(self, clips=tuple(self.clips[row] for row in rows))


def paths_and_arrays(inputs: Any, name: str) -> list[Path | Clip]:
    """Split the inputs into single ones. The arrays among them are called `name[0]` and so on."""
    if isinstance(inputs, str | os.PathLike) or _axes(inputs) in (2, 3, 4):
        given = [inputs]
    elif isinstance(inputs, Iterable):
        given = list(inputs)
    else:
        raise DataError(f"A clip is a path or an array of frames, not a {type(inputs).__name__}.")
    if given and all(_axes(each) == 3 for each in given) and _axes(inputs) != 3:
        given = [given]  # These are the frames of one clip.
    return [_one(each, f"{name}[{number}]") for number, each in enumerate(given)]


def _one(given: Any, name: str) -> Path | Clip:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    return Clip(Path(name), frames=as_frames(name, given))


def _axes(value: Any) -> int | None:
    """Count the axes of an array, a tensor or a picture."""
    return 3 if isinstance(value, Image.Image) else getattr(value, "ndim", None)
