"""Forwarding logged warnings to the client whose request caused them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Hear = Callable[[str], None]

_hear: ContextVar[Hear | None] = ContextVar("hear", default=None)


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if hear := _hear.get():
            hear(record.getMessage())


_LISTENER = _Listener(logging.WARNING)


@contextmanager
def warnings_to(hear: Hear) -> Iterator[None]:
    """Pass `hear` the warnings of this async task or thread. Others serve other clients."""
    logging.getLogger("reelkeep").addHandler(_LISTENER)  # It is never added twice.
    token = _hear.set(hear)
    try:
        yield
    finally:
        _hear.reset(token)
