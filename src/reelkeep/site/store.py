"""The event store: one SQLite file of events, verdicts, and how far each receiver has come."""

import io
import json
import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from reelkeep.core.errors import DataError, ModelBusyError
from reelkeep.core.results import CAMERA_ALERTS, WatchEvent
from reelkeep.core.text import counted
from reelkeep.inference.events import Notice
from reelkeep.model.kept_features import compact, rounded

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS events (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, event TEXT NOT NULL, camera TEXT, alert TEXT,
    label TEXT NOT NULL, at TEXT NOT NULL, body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_id ON events (id, event);
CREATE TABLE IF NOT EXISTS features (
    id TEXT PRIMARY KEY, at TEXT NOT NULL, source TEXT, npy BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS features_by_time ON features (at);
CREATE TABLE IF NOT EXISTS receivers (name TEXT PRIMARY KEY, taken INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS reviews (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, at TEXT NOT NULL, camera TEXT,
    kind TEXT NOT NULL, alert TEXT, label TEXT NOT NULL, score REAL NOT NULL,
    asked INTEGER NOT NULL, verdict TEXT, taught TEXT, was_right INTEGER,
    settled INTEGER NOT NULL DEFAULT 1
);
CREATE TABLE IF NOT EXISTS classes (name TEXT PRIMARY KEY, clip TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS reviews_by_time ON reviews (at);
CREATE INDEX IF NOT EXISTS reviews_by_camera ON reviews (camera, at);
CREATE INDEX IF NOT EXISTS reviews_by_label ON reviews (label, at);
CREATE INDEX IF NOT EXISTS reviews_of_alerts ON reviews (at) WHERE kind = 'alert';
CREATE INDEX IF NOT EXISTS reviews_open ON reviews (at) WHERE asked AND verdict IS NULL;
CREATE INDEX IF NOT EXISTS reviews_open_by_kind ON reviews (camera, label, at, asked, verdict)
    WHERE asked AND verdict IS NULL;
CREATE INDEX IF NOT EXISTS reviews_judged ON reviews (at) WHERE verdict IS NOT NULL;
CREATE INDEX IF NOT EXISTS reviews_counted ON reviews (at, alert, was_right, kind)
    WHERE kind = 'alert' AND was_right IS NOT NULL;
CREATE INDEX IF NOT EXISTS reviews_unsettled ON reviews (settled) WHERE NOT settled;
PRAGMA user_version = {FORMAT_VERSION};
"""
TO_REVIEW = """INSERT OR IGNORE INTO reviews (id, at, camera, kind, alert, label, score, asked)
    VALUES (?,?,?,?,?,?,?,?)"""
BUSY_SECONDS = 0.2  # Another program's lock is waited for no longer than this.
DISK_FAULTS = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR


class EventStore:
    """Numbers the events in the order in which they come. Any thread may use it.

    What cannot be written, as on a full disk, waits in memory and is read from there, so that it is
    still sent. `flush` tries to write it again.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._lock, self._failing = path, threading.RLock(), False
        self._unsaved: dict[int, WatchEvent] = {}
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._claim = FileLock(f"{path}.lock", timeout=0, thread_local=False)
        try:
            self._claim.acquire()
        except Timeout:
            cause = "busy: another reelkeep is storing events there."
            raise ModelBusyError(cause, "Give each its own `data`.", input=path.parent) from None
        try:
            self._database = self._opened()
        except BaseException:
            self._claim.release()
            raise
        taken = self._database.execute("SELECT name, taken FROM receivers")
        self._taken: dict[str, int] = dict(taken.fetchall())
        (newest,) = self._database.execute("SELECT max(number) FROM events").fetchone()
        self._newest: int = max([newest or 0, *self._taken.values()])

    def add(self, notice: Notice) -> None:
        with self._lock:
            self._newest += 1
            self._unsaved[self._newest] = notice.event
            self.flush()
            if notice.features is not None and not self._unsaved:
                with self._writing() as database:
                    _add_features(database, notice)

    def add_near_miss(self, notice: Notice) -> None:
        """It can be reviewed, but is no event, and goes to no receiver."""
        with self._lock, self._writing() as database:
            database.execute(TO_REVIEW, _to_review(notice.event, "near_miss"))
            _add_features(database, notice)

    def ask_for_review(self, event_id: str) -> None:
        with self._lock, self._writing() as database:
            database.execute("UPDATE reviews SET asked = 1 WHERE id = ?", (event_id,))

    def flush(self) -> None:
        with self._lock:
            if not self._unsaved:
                return
            rows = (
                (number, e.id, e.event, e.camera, e.alert, e.label, e.at, as_json(e))
                for number, e in self._unsaved.items()
            )
            with self._writing() as database:
                database.executemany("INSERT OR IGNORE INTO events VALUES (?,?,?,?,?,?,?,?)", rows)
                starts = (each for each in self._unsaved.values() if each.event == "start")
                own = (_to_review(each) for each in starts if each.alert not in CAMERA_ALERTS)
                database.executemany(TO_REVIEW, own)
            if not self._failing:
                self._unsaved.clear()

    def register(self, receiver: str) -> None:
        """A receiver that the store has not seen before gets only the events from now on."""
        with self._lock:
            self.mark_taken(receiver, self._taken.get(receiver, self._newest))

    def next_for(self, receiver: str) -> tuple[int, WatchEvent] | None:
        with self._lock:
            taken = self._taken[receiver]
            query = "SELECT number, body FROM events WHERE number > ? ORDER BY number LIMIT 1"
            if row := self._database.execute(query, (taken,)).fetchone():
                return row[0], WatchEvent(**json.loads(row[1]))
            return next((each for each in self._unsaved.items() if each[0] > taken), None)

    def mark_taken(self, receiver: str, number: int) -> None:
        with self._lock:
            self._taken[receiver] = number
            with self._writing() as database:
                database.execute("REPLACE INTO receivers VALUES (?, ?)", (receiver, number))

    def waiting_for(self, receiver: str) -> int:
        with self._lock:
            return self._newest - self._taken[receiver]

    def unended(self) -> list[WatchEvent]:
        """Return the starts that have no end, as a program that was killed leaves them."""
        query = """SELECT body FROM events AS own WHERE event = 'start' AND NOT EXISTS
            (SELECT 1 FROM events WHERE id = own.id AND event = 'end') ORDER BY number"""
        with self._lock:
            return [WatchEvent(**json.loads(body)) for (body,) in self._database.execute(query)]

    def drop_taken(self, receiver: str) -> None:
        """For a store that is only this receiver's queue."""
        with self._lock, self._writing() as database:
            database.execute("DELETE FROM events WHERE number <= ?", (self._taken[receiver],))
            database.execute("DELETE FROM reviews")

    def drop_features(self, before: str) -> None:
        with self._lock, self._writing() as database:
            database.execute("DELETE FROM features WHERE at < ?", (before,))

    def close(self) -> None:
        with self._lock:
            self.flush()
            if self._unsaved:
                lost = counted(len(self._unsaved), "event")
                log.warning("%s lacks %s, which cannot be sent again.", self.path, lost)
            self._database.close()
        self._claim.release()

    def _opened(self) -> sqlite3.Connection:
        try:
            database = sqlite3.connect(self.path, BUSY_SECONDS, check_same_thread=False)
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise DataError("a newer reelkeep wrote it.", "Upgrade reelkeep.", input=self.path)
            database.executescript(SCHEMA)
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF not in DISK_FAULTS:
                remedy = "If it is damaged, move it away, and a new one is begun."
                raise DataError(f"cannot be opened: {error}.", remedy, input=self.path) from None
            log.warning("%s: %s. Until a restart, events are sent but not kept.", self.path, error)
            database = sqlite3.connect(":memory:", check_same_thread=False)
            database.executescript(SCHEMA)
        return database

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """Make one transaction. A failure costs a warning, and only the first of a row does."""
        try:
            with self._database:
                yield self._database
        except sqlite3.Error as error:
            if not self._failing:
                log.warning("%s: %s. Events are sent, and stored later.", self.path, error)
            self._failing = True
        else:
            self._failing = False


def _to_review(event: WatchEvent, kind: str | None = None) -> tuple[object, ...]:
    kind = kind or ("alert" if event.alert else "unknown" if event.unknown else "action")
    shown = event.alert, event.label, event.score
    return event.id, event.at, event.camera, kind, *shown, bool(event.alert)


def _add_features(database: sqlite3.Connection, notice: Notice) -> None:
    assert notice.features is not None
    np.save(npy := io.BytesIO(), compact(rounded(notice.features)))
    row = notice.event.id, notice.event.at, notice.source, npy.getvalue()
    database.execute("INSERT OR IGNORE INTO features VALUES (?,?,?,?)", row)


def as_json(event: WatchEvent) -> str:
    return json.dumps(asdict(event))
