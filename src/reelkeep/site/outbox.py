"""Storing each event, and then sending it to every receiver until it is taken."""

import logging
import math
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol, Self

import platformdirs

from reelkeep.core.errors import DataError, ModelBusyError
from reelkeep.core.files import digest
from reelkeep.core.results import WatchEvent
from reelkeep.core.text import counted
from reelkeep.inference.events import Notice
from reelkeep.site.store import EventStore

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 4
# How long the last events are still tried: after a signal, and once the sources have ended.
PARTING_SECONDS, FINISHING_SECONDS = 3, 30
POLL_SECONDS, REMINDER_SECONDS = 0.05, 300


class Receiver(Protocol):
    name: str  # What the store knows it by. It holds no secret.
    shown: str

    def deliver(self, event: WatchEvent) -> str | None:
        """Return None once the event is taken, or else what went wrong."""

    def check(self) -> str | None:
        """Do the same without an event."""

    def close(self) -> None: ...


class Outbox:
    """Each receiver has a thread of its own, and gets the events in order.

    Without `keep`, an event leaves the store once the only receiver has taken it.
    """

    def __init__(
        self, store: EventStore, receivers: Sequence[Receiver], stop: threading.Event, keep: bool
    ) -> None:
        self._store, self._receivers, self._stop, self._keep = store, receivers, stop, keep
        self._changed, self._closing = threading.Condition(), threading.Event()

    def __enter__(self) -> Self:
        for receiver in self._receivers:
            self._store.register(receiver.name)
            thread = threading.Thread(target=self._send, args=[receiver], daemon=True)
            thread.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        began = time.monotonic()
        while any(self._store.waiting_for(each.name) for each in self._receivers):
            limit = PARTING_SECONDS if kind or self._stop.is_set() else FINISHING_SECONDS
            if time.monotonic() - began >= limit:
                break
            time.sleep(POLL_SECONDS)
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
        for receiver in self._receivers:
            if waiting := self._store.waiting_for(receiver.name):
                cause = "%s has not taken %s, which the same command sends when it runs again."
                log.warning(cause, receiver.shown, counted(waiting, "event"))
            receiver.close()
        self._store.close()

    def publish(self, notice: Notice) -> None:
        self._store.add(notice if self._keep else Notice(notice.event))
        with self._changed:
            self._changed.notify_all()

    def _send(self, receiver: Receiver) -> None:
        pause, warned = FIRST_RETRY_SECONDS, -math.inf
        while not self._closing.is_set():
            try:
                fault = self._send_next(receiver)
            except Exception as error:  # This thread must outlive it. Its text may hold a secret.
                fault = type(error).__name__
            if not fault:
                if warned > -math.inf and not self._closing.is_set():
                    log.info("%s takes events again.", receiver.shown)
                pause, warned = FIRST_RETRY_SECONDS, -math.inf
                continue
            if time.monotonic() - warned > REMINDER_SECONDS and not self._closing.is_set():
                warned, waiting = time.monotonic(), self._store.waiting_for(receiver.name)
                cause = "%s did not take an event: %s. It is tried again, and %d wait in all."
                log.warning(cause, receiver.shown, fault, waiting)
            self._closing.wait(pause)
            pause = min(2 * pause, LAST_RETRY_SECONDS)

    def _send_next(self, receiver: Receiver) -> str | None:
        with self._changed:
            while not self._closing.is_set() and not (due := self._store.next_for(receiver.name)):
                self._changed.wait()
            if self._closing.is_set() or not due:
                return None
        if fault := receiver.deliver(due[1]):
            return fault
        with self._changed:  # The store is closed only after this.
            if not self._closing.is_set():
                self._store.mark_taken(receiver.name, due[0])
                if not self._keep:
                    self._store.drop_taken(receiver.name)
        return None


@contextmanager
def queue_of(receiver: Receiver, identity: object, stop: threading.Event) -> Iterator[Outbox]:
    """Queue events in the user's state folder, where the same command finds them again."""
    name = digest(identity, receiver.name)
    with ExitStack() as stack:
        try:
            store = _free_store(Path(platformdirs.user_state_dir("reelkeep")) / "unsent", name)
        except (OSError, DataError) as error:
            log.warning("Events that are not taken will be lost at a restart: %s", error)
            store = _free_store(Path(stack.enter_context(tempfile.TemporaryDirectory())), name)
        yield stack.enter_context(Outbox(store, [receiver], stop, keep=False))


def _free_store(folder: Path, name: str) -> EventStore:
    """The same command may be running already."""
    number = 0
    while True:
        with suppress(ModelBusyError):
            return EventStore(folder / f"{name}-{number}.sqlite")
        number += 1
