"""One saved state of the served model, ready to predict."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from reelkeep.core.digests import digest
from reelkeep.core.errors import ModelError
from reelkeep.engine.rejection import Familiarity
from reelkeep.learner import Learner
from reelkeep.serve.last_change import describe_change
from reelkeep.storage.files import read_record, read_snapshot
from reelkeep.storage.manifest import Manifest


@dataclass(frozen=True)
class ModelState:
    """A learner, and what clients are told beside its `info`. A new model has no manifest."""

    learner: Learner
    manifest: Manifest | None = None
    can_reject: bool = False
    clip_seconds: float | None = None
    last_change: str | None = None

    @classmethod
    def of(cls, learner: Learner, path: Path, manifest: Manifest) -> Self:
        current, last_change = read_snapshot(path, manifest.current), None
        if manifest.previous:
            with suppress(ModelError):  # A damaged undo copy must not stop predictions.
                before = read_record(path, manifest.previous)
                last_change = describe_change(before, current.record)
        can_reject = not Familiarity.of(current).uncalibrated_reason
        return cls(learner, manifest, can_reject, current.record.median_seconds, last_change)


def revision_of(manifest: Manifest | None) -> str:
    """Return a text that changes whenever the model or its undo copy does."""
    return digest(manifest.current, manifest.previous) if manifest else "new"
