"""Errors and warnings as a client reads them, who has neither our command line nor our files."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from reelkeep.core.errors import Option, ReelkeepError, Term, UnusableClipsError, Wording

FIELDS = "window", "stride"  # The options that are also fields of a request.

_hear: ContextVar[Callable[[logging.LogRecord], None] | None] = ContextVar("hear", default=None)


class ClientWording(Wording):
    """Leaves out the path of the served `model`, and the remedies that only its operator has."""

    def __init__(self, model: Path) -> None:
        self._model = str(model)

    def term(self, term: Term) -> str | None:
        if not (isinstance(term, Option) and term.name in FIELDS):
            return None
        return term.name if term.value is None else f"{term.name}={term.value}"

    def error(self, error: ReelkeepError) -> str:
        if isinstance(error, UnusableClipsError):
            return "\n".join(map(str, error.problems))
        if error.input == self._model:
            cause = error.cause
            cause = "T" + cause[1:] if cause.startswith("the") else f"The model's folder: {cause}"
            error = ReelkeepError(cause, *error.remedies)
        return super().error(error)

    @contextmanager
    def warnings_to(self, hear: Callable[[str], None]) -> Iterator[None]:
        """Pass `hear` the warnings of this async task or thread. Others serve other clients."""
        logging.getLogger("reelkeep").addHandler(_LISTENER)  # It is never added twice.
        token = _hear.set(lambda record: hear(self.log_message(record)))
        try:
            yield
        finally:
            _hear.reset(token)

    @contextmanager
    def collecting_warnings(self) -> Iterator[list[str]]:
        warnings: list[str] = []
        with self.warnings_to(warnings.append):
            yield warnings


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if hear := _hear.get():
            hear(record)


_LISTENER = _Listener(logging.WARNING)
