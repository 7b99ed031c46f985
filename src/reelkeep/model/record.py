"""A model's record: all that it stores but for arrays."""

import statistics
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from reelkeep.core.errors import Command, DataError, Remedy
from reelkeep.core.files import CLIP_DIGITS
from reelkeep.core.results import AlertRule, TaskInfo
from reelkeep.core.settings import SourceSpec
from reelkeep.core.spans import Place
from reelkeep.core.text import listed

# An alert is to be tuned again once so many clips, and this share of them, have come or gone: of
# the whole model, or of its own classes.
RETUNING_CHANGE, OWN_CHANGE = (10, 0.1), (5, 0.25)


class LearnedClip(NamedTuple):
    """A clip that a class has learned. `task` counts from 0. None means that it is not known."""

    hash: str
    task: int | None
    group: str | None = None  # The person, site or recording that it comes from.
    seconds: float | None = None
    # The augmented views that it was learned with, and a number that tells its features again.
    views: int | None = None
    flip: bool = False
    checksum: float | None = None
    name: str | None = None  # Its path or id, which is stored only if its features are.
    place: Place | None = None  # Only a time range has one.
    rounded: bool = False  # Whether it was learned from features that were rounded to 16 bits.
    former_labels: tuple[str, ...] = ()  # The names that its class has had since it was learned.
    origin: str | None = None  # The same for the ranges that were last given in one list.
    window: bool = False  # Whether it is a camera's window that someone has reviewed.

    @property
    def short_hash(self) -> str:
        return self.hash[:CLIP_DIGITS]

    @property
    def features_key(self) -> str:
        """The name of its features among those that a model keeps."""
        return self.short_hash + (f"+{self.views}{'-flip' * self.flip}" if self.views else "")


class Example(NamedTuple):
    """A clip, and a class that has learned it."""

    label: str
    clip: LearnedClip


class ClassRecord(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    clips: tuple[LearnedClip, ...] = ()
    former: tuple[str, ...] = ()  # The names that it had before.
    # Lengths that format version 1 kept without saying which clips they belong to.
    unmatched_seconds: tuple[float, ...] = ()

    @property
    def short_hashes(self) -> set[str]:
        return {clip.short_hash for clip in self.clips}


@dataclass(frozen=True)
class Camera:
    """A camera that the model was calibrated to, from this many clips.

    `trust` is the share of its offset that is taken off. Its clips are then `level` times as
    familiar as those of a taught scene.
    """

    clips: int
    trust: float
    level: float = 1


@dataclass(frozen=True)
class Tuning:
    """What an alert was tuned on: the numbers of all clips and of its own, and recordings' hashes.

    `without_onset` has its best threshold and hold without an onset detector. The recordings and
    their `groups` are noted only for a detector.
    """

    clips: int
    own_clips: int
    recordings: tuple[str, ...]
    without_onset: tuple[float, float]
    lost_onset: bool = False
    groups: tuple[str, ...] = ()


class Record(BaseModel):
    """Everything in a model except its arrays. A class's label is its index in `classes`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: str
    preset: str
    seed: NonNegativeInt
    settings: dict[str, Any]
    source: SourceSpec
    classes: tuple[ClassRecord, ...] = ()
    tasks: tuple[TaskInfo, ...] = ()
    memory: dict[str, int] = {}
    # Whose features it keeps. True: all clips'. False: none. None: those learned from video.
    keep_features: bool | None = None
    # The paths of the feature files that tasks were learned from, by the tasks' numbers.
    feature_files: dict[int, str] = {}
    cameras: dict[str, Camera] = {}
    alerts: dict[str, AlertRule] = {}
    tunings: dict[str, Tuning] = {}

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.classes]

    @property
    def renames(self) -> dict[str, str]:
        """The present name for each former name that no class has now."""
        names = set(self.names)
        return {old: own.name for own in self.classes for old in own.former if old not in names}

    @property
    def examples(self) -> list[Example]:
        return [Example(entry.name, clip) for entry in self.classes for clip in entry.clips]

    @property
    def median_seconds(self) -> float | None:
        lengths = [clip.seconds for entry in self.classes for clip in entry.clips if clip.seconds]
        lengths += (seconds for entry in self.classes for seconds in entry.unmatched_seconds)
        return statistics.median(lengths) if lengths else None

    @property
    def shortest_seconds(self) -> float | None:
        """The median length of the clips of the class whose clips are shortest."""
        classes = ([clip.seconds for clip in entry.clips if clip.seconds] for entry in self.classes)
        return min((statistics.median(lengths) for lengths in classes if lengths), default=None)

    @property
    def outdated_alerts(self) -> list[str]:
        """Those that have lost their detector, or under which many clips have come or gone."""

        def has_moved(now: int, then: int, change: tuple[int, float]) -> bool:
            return abs(now - then) >= max(change[0], change[1] * then)

        return [
            name
            for name, then in self.tunings.items()
            if then.lost_onset
            or has_moved(self.count_clips(self.names), then.clips, RETUNING_CHANGE)
            or has_moved(self.count_clips(self.alerts[name].classes), then.own_clips, OWN_CHANGE)
        ]

    def count_clips(self, classes: Container[str]) -> int:
        return sum(len(entry.clips) for entry in self.classes if entry.name in classes)

    def camera(self, name: str) -> Camera:
        if name not in self.cameras:
            others = f"Its cameras: {listed(map(repr, sorted(self.cameras)))}."
            raise DataError(
                f"The model has no camera {name!r}.",
                *[others] * bool(self.cameras),
                Remedy("Add one with {}.", Command("calibrate")),
            )
        return self.cameras[name]

    def identity(self) -> dict[str, Any]:
        """Return all that affects results, which leaves out where the weights were found."""
        left_out = {"source", "keep_features", "feature_files", "cameras", "alerts", "tunings"}
        own = self.model_dump(mode="json", exclude=left_out)
        return own | self.source.identity()

    def with_alert_classes(self, now: Callable[[str], str | None]) -> Self:
        """Give the alerts' classes the names that they have `now`. None means that one is gone."""
        classes = {
            name: tuple(dict.fromkeys(filter(None, map(now, rule.classes))))
            for name, rule in self.alerts.items()
        }
        alerts = {n: replace(self.alerts[n], classes=own) for n, own in classes.items() if own}
        return self.changed(alerts=alerts)

    def with_notes(self, noted: Callable[[str, LearnedClip], LearnedClip]) -> Self:
        """Replace each clip's entry by `noted(label, clip)`, which keeps its hash."""
        classes = (
            each.model_copy(update={"clips": tuple(noted(each.name, clip) for clip in each.clips)})
            for each in self.classes
        )
        return self.changed(classes=tuple(classes))

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)
