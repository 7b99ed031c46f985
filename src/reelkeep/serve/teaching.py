"""A request to teach a class, what the server was started with, and the teaching's progress."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np

from reelkeep.core.errors import ModelError, SettingsError, VideoError
from reelkeep.core.progress import Advance, Progress
from reelkeep.core.results import LearnReport
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.gaps import MOST_PIECES, USUAL_PIECE_SECONDS
from reelkeep.data.ranges import tidy
from reelkeep.serve.uploads import Uploads
from reelkeep.video.reader import duration_seconds, range_length

MOST_ID_CHARACTERS = 64
CHOICES = ("region",)  # These are settings of the features.


@dataclass(frozen=True)
class Configuration:
    """What the server was started with. It wins over a client's choices."""

    method: str | None
    backbone: str | None
    settings: Mapping[str, Any]
    device: str

    @property
    def options(self) -> dict[str, Any]:
        """A learner's arguments. With the cache off, nothing of an upload is kept unless taught."""
        own = {"backbone": self.backbone, "settings": self.settings, "device": self.device}
        return own | {"cache": False}

    @property
    def open_choices(self) -> list[str]:
        """The `CHOICES` that are left to the client."""
        return [key for key in CHOICES if key not in self.settings]

    def with_choices(self, choices: Mapping[str, str]) -> Self:
        return replace(self, settings={**choices, **self.settings})


@dataclass(frozen=True)
class LearnRequest:
    """`stretch` is the start and end in seconds, if only a part of one recording is taught."""

    id: str
    label: str
    uploads: Uploads
    stretch: tuple[float, float] | None
    choices: dict[str, str]

    @classmethod
    def of(cls, uploads: Uploads) -> Self:
        fields, stretch = uploads.fields, None
        label = fields.new_class_name("label")
        if len(request_id := fields.get("id", "")) > MOST_ID_CHARACTERS:
            raise SettingsError(f"id may have at most {MOST_ID_CHARACTERS} characters.")
        start, end = fields.seconds("start"), fields.seconds("end")
        if (start, end) != (None, None):
            stretch = start or 0, math.inf if end is None else end
            if not 0 <= stretch[0] < stretch[1]:
                raise SettingsError("A stretch must start at 0 s or later, and end after that.")
            if len(uploads.paths) > 1:
                raise SettingsError(
                    "A stretch is a part of one recording.", "Upload only that one."
                )
        choices = {key: fields[key] for key in CHOICES if fields.get(key)}
        return cls(request_id, label, uploads, stretch, choices)

    def clips(self, clip_seconds: float | None) -> ClipSet:
        """Cut a stretch into clips of about `clip_seconds`, like those that the model has."""
        names = self.uploads.names
        whole_files = [Clip(path, self.label, shown_path=names[path]) for path in names]
        if self.stretch is None:
            return ClipSet("The upload", tuple(whole_files))
        (clip,), (start, end) = whole_files, self.stretch
        path = clip.path
        if (duration := duration_seconds(path)) is None:
            raise VideoError(path, "its frames have no times, so it has no stretches")
        length = range_length(path, start, end, duration)
        count = max(round(length / (clip_seconds or USUAL_PIECE_SECONDS)), 1)
        edges = [tidy(edge) for edge in np.linspace(start, start + length, count + 1)]
        pieces = list(pairwise(edges))
        chosen = np.linspace(0, count - 1, min(count, MOST_PIECES)).round().astype(int)
        whole = edges[0], edges[-1]
        clips = (
            replace(clip, start_seconds=first, end_seconds=last, piece_of=whole)
            for first, last in (pieces[number] for number in chosen)
        )
        return ClipSet("The upload", tuple(clips))


@dataclass
class Teaching(Progress):
    """The state of one teaching request. `number` tells one request from the next.

    `step` names the current stage, in which `done` of `total` steps are finished. Setting `error`
    cancels the teaching at its next step. `id` is the client's own name for the request, and
    `unusable` has the positions in the request of the files that made it fail.
    """

    number: int = 0
    label: str = ""
    state: Literal["idle", "running", "done", "failed"] = "idle"
    step: str = ""
    done: int = 0
    total: int = 0
    report: LearnReport | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    id: str = ""
    unusable: list[int] = field(default_factory=list)

    @contextmanager
    def stage(self, description: str, total: int) -> Iterator[Advance]:
        def advance() -> None:
            if self.error:
                raise ModelError(self.error)
            self.done += 1

        self.step, self.done, self.total = description, 0, total
        yield advance
