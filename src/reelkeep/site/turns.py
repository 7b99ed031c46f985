"""Sharing one encoder among cameras."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A camera in which something has just moved counts as having waited this much longer. So it comes
# first, but cannot keep a quiet one waiting for ever.
HEAD_START_SECONDS = 3


class Turns:
    """One camera encodes at a time, and then the one that has waited longest."""

    def __init__(self) -> None:
        self._changed, self._busy = threading.Condition(), False
        self._waiting: set[tuple[float, int]] = set()

    @contextmanager
    def take(self, moving: bool) -> Iterator[None]:
        ticket = time.monotonic() - HEAD_START_SECONDS * moving, threading.get_ident()
        with self._changed:
            self._waiting.add(ticket)
            self._changed.wait_for(lambda: not self._busy and ticket == min(self._waiting))
            self._waiting.remove(ticket)
            self._busy = True
        try:
            yield
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
