"""Errors that a user can act on. Each holds its input, its cause and its remedies.

A remedy refers to options and commands by what they are. Each front end has a `Wording` that spells
them for its own user. `str` gives Python's.
"""

import importlib
import logging
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

from reelkeep.core.results import Problem


class Option(NamedTuple):
    """An argument in Python, which is a flag on the command line. `value` may be left out."""

    name: str
    value: object = None


class Setting(NamedTuple):
    """A setting of the features or of a method. Without a `name`, it stands for any."""

    name: str = ""
    value: object = None


class Command(NamedTuple):
    """A command of the command line, which is mostly a method of `Learner` too."""

    name: str
    option: Option | None = None


Term = Option | Setting | Command


class Remedy:
    """A sentence whose `{}` stand for its `parts`. Users' text belongs in the parts."""

    def __init__(self, template: str, *parts: object) -> None:
        self.template, self.parts = template, parts

    def __str__(self) -> str:
        return PYTHON.remedy(self)

    def __repr__(self) -> str:
        return repr(str(self))


class Wording:
    """Words remedies for a Python programmer. Other front ends override `term`."""

    def term(self, term: Term) -> str | None:
        """Spell a term, or return None if this front end's user cannot use it."""
        match term:
            case Option(name, None):
                return f"`{name}`"
            case Option(name, value):
                return f"`{name}={value!r}`"
            case Setting(name, None):
                return f"the setting `{name}`" if name else "`settings`"
            case Setting(name, value):
                return f"the setting `{name}={value}`"
            case Command(name, option):
                call = PYTHON_CALLS.get((name, option and option.name))
                argument = option and f" with {self.term(option)}"
                return call or f"{PYTHON_CALLS.get((name, None), f'`{name}`')}{argument or ''}"

    def remedy(self, remedy: "Remedy | str") -> str:
        """Return the sentence, or nothing if it has a term that this user cannot use."""
        if isinstance(remedy, str):
            return remedy
        parts = [self.term(part) if isinstance(part, Term) else part for part in remedy.parts]
        return "" if None in parts else remedy.template.format(*parts)

    def log_message(self, record: logging.LogRecord) -> str:
        """Format a logged message. Its arguments may be remedies and errors."""
        if not (record.args and isinstance(record.args, tuple)):
            return record.getMessage()
        return (str(record.msg) % tuple(map(self._argument, record.args))).rstrip()

    def _argument(self, value: object) -> object:
        if isinstance(value, ReelkeepError):
            return self.error(value)
        return self.remedy(value) if isinstance(value, Remedy) else value

    def error(self, error: "ReelkeepError") -> str:
        cause = error.cause if error.input is None else f"{error.input}: {error.cause}"
        remedies = " ".join(filter(None, map(self.remedy, error.remedies)))
        return (cause + remedies if cause.endswith("\n") else f"{cause} {remedies}").rstrip()


PYTHON = Wording()
# What Python calls the commands that are not a method of `Learner` under their own name.
PYTHON_CALLS: dict[tuple[str, str | None], str] = {
    ("clips", "move"): "`move_clips`",
    ("forget", "clips"): "`forget_clips`",
    ("pull", None): "`Learner.load` and `save`",
    ("serve", None): "`reelkeep serve`",
}


class ReelkeepError(Exception):
    """Base of every error that reelkeep raises on purpose.

    Attributes:
        input: The path or the name of what cannot be used, if there is one such thing.
        cause: What is wrong.
        remedies: What the user can do about it. `str` turns each into a sentence.
    """

    def __init__(self, cause: str, *remedies: Remedy | str, input: object = None) -> None:
        self.cause, self.remedies = cause, remedies
        self.input = None if input is None else str(input)
        super().__init__(str(self))

    def __str__(self) -> str:
        return PYTHON.error(self)


class SettingsError(ReelkeepError, ValueError):
    """A method, preset, setting or device that does not exist or does not fit."""


class DataError(ReelkeepError, ValueError):
    """Data that cannot be used as given."""


class VideoError(DataError):
    """One clip that cannot be read."""

    def __init__(self, input: object, cause: str, *remedies: Remedy | str) -> None:
        super().__init__(cause, *remedies, input=input)
        self.args = str(input), cause  # Pickling calls the constructor with these.
        self.problem = Problem(str(input), cause)


SKIP_THEM = Remedy("Fix or remove them, or go on without them with {}.", Option("skip_bad", True))


class UnusableClipsError(DataError):
    """Some clips of a data set cannot be read. `problems` lists all of them."""

    def __init__(self, problems: Sequence[Problem], remedy: Remedy | str = SKIP_THEM) -> None:
        listing = "".join(f"  {problem}\n" for problem in problems)
        super().__init__(f"{len(problems)} of the inputs cannot be used:\n{listing}", remedy)
        self.problems = tuple(problems)
        self.args = (self.problems,)


class BackboneError(ReelkeepError):
    """A backbone that cannot be fetched or loaded."""


class ModelError(ReelkeepError):
    """A model that cannot be read, written or used."""


class ModelBusyError(ModelError):
    """Another writer holds the model, or has changed it since it was loaded."""


class TrainingError(ReelkeepError):
    """Training that did not give usable weights."""


class MissingExtraError(ReelkeepError, ImportError):
    """Something was asked for that needs a package which is not installed."""


def install_command(extra: str) -> str:
    # Double quotes work in every shell, Windows' included.
    return f'pip install "reelkeep[{extra}]"'


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        # A compiled module turns Ctrl-C during its import into an ImportError.
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise MissingExtraError(
            f"{purpose} needs the {extra} extra ({error}).",
            f"Install it with: {install_command(extra)}",
        ) from None
