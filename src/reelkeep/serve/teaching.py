"""How far the latest teaching has come."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from reelkeep.core.errors import ModelError
from reelkeep.core.progress import Advance, Progress
from reelkeep.core.results import LearnReport


@dataclass
class Teaching(Progress):
    """`done` of `total` steps of `step` are finished. `number` tells one teaching from the next.

    Setting `error` stops it at its next step.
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

    @contextmanager
    def stage(self, description: str, total: int) -> Iterator[Advance]:
        def advance() -> None:
            if self.error:
                raise ModelError(self.error)
            self.done += 1

        self.step, self.done, self.total = description, 0, total
        yield advance
