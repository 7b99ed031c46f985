"""A site that runs in a thread of this process."""

import sqlite3
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from reelkeep import Site, WatchEvent
from reelkeep.inference.events import time_of_day
from reelkeep.site.store import EventStore
from support.streaming import eventually


@contextmanager
def running(path):
    """Yield the list of events, and a function that waits for one with the given fields."""
    stop, events = threading.Event(), []
    (thread := threading.Thread(target=Site(path).run, args=(stop, events.append))).start()

    def wait(**fields):
        return eventually(lambda: [e for e in events if fields.items() <= vars(e).items()])[0]

    try:
        yield events, wait
    finally:
        stop.set()
        thread.join()


def stored(folder, query="SELECT body FROM events ORDER BY number"):
    return [row[0] for row in sqlite3.connect(folder / "site-data/events.sqlite").execute(query)]


def store_alerts(folder, count):
    """Store alerts of two cameras in turn, one a minute from the beginning of 2026."""
    store, began = EventStore(folder / "site-data/events.sqlite"), datetime(2026, 1, 1, tzinfo=UTC)
    for n in range(count):
        at, camera = time_of_day(began.timestamp() + 60 * n), f"camera {n % 2}"
        start = WatchEvent("start", "red", n, 1, False, at, f"{n:032x}", camera, "fire")
        store._unsaved |= {2 * n + 1: start, 2 * n + 2: replace(start, event="end")}
    store.close()
