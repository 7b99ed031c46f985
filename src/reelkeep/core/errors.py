"""Errors that a user can act on. Each message names the input, the cause and the remedy."""

from collections.abc import Sequence

from reelkeep.core.results import Problem

SKIP_THEM = "Fix or remove them, or go on without them with --skip-bad (skip_bad=True in Python)."


class ReelkeepError(Exception):
    """Base of every error that reelkeep raises on purpose."""


class SettingsError(ReelkeepError, ValueError):
    """A method, preset, setting or device that does not exist or does not fit."""


class DataError(ReelkeepError, ValueError):
    """Data that cannot be used as given."""


class VideoError(DataError):
    """One clip that cannot be read."""

    def __init__(self, input: object, cause: str) -> None:
        super().__init__(str(input), cause)
        self.problem = Problem(str(input), cause)

    def __str__(self) -> str:
        return str(self.problem)


class UnusableClipsError(DataError):
    """Some clips of a data set cannot be read. `problems` lists all of them."""

    def __init__(self, problems: Sequence[Problem], remedy: str = SKIP_THEM) -> None:
        self.problems, self._remedy = tuple(problems), remedy
        super().__init__(self.problems)

    def __str__(self) -> str:
        listing = "".join(f"\n  {problem}" for problem in self.problems)
        return f"{len(self.problems)} of the inputs cannot be used:{listing}\n{self._remedy}"


class BackboneError(ReelkeepError):
    """A backbone that cannot be fetched or loaded."""


class ModelError(ReelkeepError):
    """A model that cannot be read, written or used."""


class ModelBusyError(ModelError):
    """Another writer holds the model, or has changed it since it was loaded."""


class TrainingError(ReelkeepError):
    """Training that did not give usable weights."""
