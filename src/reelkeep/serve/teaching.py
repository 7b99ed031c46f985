"""The progress of a request to teach a class."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from reelkeep.core.errors import ModelError
from reelkeep.core.progress import Advance, Progress
from reelkeep.core.results import LearnReport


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
