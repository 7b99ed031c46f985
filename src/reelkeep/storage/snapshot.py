"""One state of a model: a record in JSON, and the method's arrays."""

import statistics
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from reelkeep.core.arrays import Arrays, State
from reelkeep.core.results import TaskInfo
from reelkeep.core.settings import FeatureSettings
from reelkeep.core.spec import FeatureShape, FeatureSpec

# Of a clip's hash, 64 bits are kept: among a million clips of one class, two collide with a
# chance of 3 in 100 million.
HASH_DIGITS = 16
# The parts of a state that are not the method's.
ADAPTER, FAMILIARITY = OWN_PARTS = "reelkeep.adapter", "reelkeep.familiarity"


class ClassRecord(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    clips: tuple[str, ...]  # The hashes of the clips learned.
    seconds: tuple[float, ...] = ()  # Their lengths, where known.
    later: dict[int, int] = {}  # How many of the clips each task but the class's first added.
    former: tuple[str, ...] = ()  # The names that it had before.

    def with_clips(self, task: int, hashes: list[str], seconds: list[float]) -> Self:
        later = self.later | {task: len(hashes)} if self.clips else {}
        grown = {"clips": (*self.clips, *hashes), "seconds": (*self.seconds, *seconds)}
        return self.model_copy(update=grown | {"later": later})


class Record(BaseModel):
    """`shape` is None before the first task. `spec` is None while the features' origin is not
    established; `backbone` may then name it, to be checked when video first comes.
    `text_weights` is the hash of the weights that have read class names, if any have."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: str
    preset: str
    seed: NonNegativeInt
    settings: dict[str, Any]
    features: FeatureSettings
    backbone: str | None = None
    spec: FeatureSpec | None = None
    text_weights: str | None = None
    shape: FeatureShape | None = None
    classes: tuple[ClassRecord, ...] = ()
    tasks: tuple[TaskInfo, ...] = ()
    memory: dict[str, int] = {}

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.classes]

    @property
    def median_seconds(self) -> float | None:
        lengths = [seconds for entry in self.classes for seconds in entry.seconds]
        return statistics.median(lengths) if lengths else None

    def identity(self) -> dict[str, Any]:
        """All that it holds, but for where the weights were found and how work is cut up."""
        spec = self.spec.identity() if self.spec else None
        left_out: Any = {"backbone": True, "features": {"clips_at_once"}}
        return self.model_dump(mode="json", exclude=left_out) | {"spec": spec}

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


@dataclass(frozen=True)
class Snapshot:
    record: Record
    state: State = field(default_factory=dict)

    @property
    def adapter(self) -> Arrays | None:
        return self.state.get(ADAPTER)

    def changed(self, **fields: Any) -> Self:
        return replace(self, record=self.record.changed(**fields))
