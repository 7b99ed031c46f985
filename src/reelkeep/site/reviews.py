"""Reviewing a site's events: finding them, and storing and counting the verdicts."""

import io
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reelkeep.core.errors import DataError
from reelkeep.model.record import Record
from reelkeep.model.reviewed import ReviewedWindow

Json = dict[str, Any]
PAGE_EVENTS, WEEKS = 50, 12
WAITING_SECONDS = 10
# Which events a list has. The first has the alerts, and the few others that were kept for review.
SHOWN = {
    "open": "asked AND verdict IS NULL",
    "reviewed": "verdict IS NOT NULL",
    "alerts": "kind = 'alert'",
    "all": "1",
}
COLUMNS = """number, id, at, camera, kind, alert, label, score, verdict, taught, settled,
    (SELECT source FROM features WHERE id = reviews.id) AS source"""


class Selection(NamedTuple):
    """`since` and `until` are times of day as events have them. Empty text selects all."""

    show: str = "open"
    camera: str = ""
    label: str = ""
    since: str = ""
    until: str = ""

    @property
    def condition(self) -> str:
        tests = {"camera": "camera =", "label": "label =", "since": "at >=", "until": "at <"}
        own = (f"{test} :{key}" for key, test in tests.items() if getattr(self, key))
        return " AND ".join([SHOWN[self.show], *own])


class Reviews:
    """Each call has a connection of its own, so that reading never holds up the cameras' events.

    A verdict is stored at once. It is `settled` when the model has followed it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def events(self, selection: Selection, older_than: int | None = None) -> list[Json]:
        """Return a page of events, newest first, from the one after the number `older_than`."""
        older = "AND (at, number) < (SELECT at, number FROM reviews WHERE number = :older_than)"
        return self._rows(
            f"""SELECT {COLUMNS} FROM reviews
            WHERE {selection.condition} {older * (older_than is not None)}
            ORDER BY at DESC, number DESC LIMIT {PAGE_EVENTS}""",
            selection._asdict() | {"older_than": older_than},
        )

    def event(self, own: str) -> Json:
        if not (found := self._rows(f"SELECT {COLUMNS} FROM reviews WHERE id = ?", (own,))):
            raise DataError("There is no such event.")
        return found[0]

    def unreviewed(self, since: str, until: str) -> list[Json]:
        """Count those that wait, for each pair of a camera and a class."""
        waiting = Selection(since=since, until=until)
        return self._rows(
            f"""SELECT camera, label, count(*) AS events
            FROM reviews INDEXED BY reviews_open_by_kind
            WHERE {waiting.condition} GROUP BY camera, label""",
            waiting._asdict(),
        )

    def by_week(self, minutes_east: int) -> list[Json]:
        """Count each alert's reviewed and right events, in the weeks from Monday, newest first."""
        rows = self._rows(
            """SELECT alert, date(at, ?, '-6 days', 'weekday 1') AS week, count(*) AS reviewed,
            sum(was_right) AS right FROM reviews WHERE kind = 'alert' AND was_right IS NOT NULL
            GROUP BY week, alert ORDER BY week DESC, alert""",
            (f"{minutes_east} minutes",),
        )
        weeks = sorted({row["week"] for row in rows})[-WEEKS:]
        return [row for row in rows if row["week"] in weeks]

    def judge(self, own: str, verdict: str | None, taught: str | None, right: bool | None) -> None:
        """`taught` is the class that its window is to have. A verdict of None takes one back."""
        self._rows(
            """UPDATE reviews SET verdict = :verdict, taught = :taught, was_right = :right,
            settled = settled AND coalesce(taught, :taught) IS NULL WHERE id = :id""",
            {"verdict": verdict, "taught": taught, "right": right, "id": own},
        )

    def follow_renames(self, record: Record) -> None:
        """Give the stored events the names that their classes have in this state of the model.

        One clip of each class is noted, since another class may have taken the old name by now.
        """
        renamed = record.renames
        with self._connected() as database:
            noted = set(database.execute("SELECT name, clip FROM classes"))
            for label, clip in record.examples:
                had = (old for old in clip.former_labels if (old, clip.short_hash) in noted)
                renamed |= {old: label for old in had if old != label}
            for column, rows in ("label", "1"), ("taught", "verdict IS NOT NULL"):
                database.execute(
                    f"""UPDATE reviews SET {column} = (SELECT value FROM json_each(:renamed)
                    WHERE key = {column}) WHERE {rows}
                    AND {column} IN (SELECT key FROM json_each(:renamed))""",
                    {"renamed": json.dumps(renamed)},
                )
            firsts = [
                (each.name, each.clips[0].short_hash) for each in record.classes if each.clips
            ]
            database.execute("DELETE FROM classes")
            database.executemany("INSERT INTO classes VALUES (?, ?)", firsts)

    def unsettled(self) -> dict[str, ReviewedWindow | None]:
        """Return the windows that the model is to get, and None for those that it is to lose."""

        def window(row: Json) -> ReviewedWindow:
            features = np.load(io.BytesIO(row["npy"])) if row["npy"] else None
            return ReviewedWindow(row["taught"], row["camera"], row["at"], features, row["source"])

        rows = self._rows(
            f"""SELECT id, taught, camera, reviews.at, npy, source FROM reviews
            LEFT JOIN features USING (id) WHERE NOT settled LIMIT {PAGE_EVENTS}"""
        )
        return {row["id"]: window(row) if row["taught"] else None for row in rows}

    def count_unsettled(self) -> int:
        return int(self._rows("SELECT count(*) AS own FROM reviews WHERE NOT settled")[0]["own"])

    def settle(self, windows: Mapping[str, ReviewedWindow | None]) -> None:
        """A verdict that was changed in the meantime stays unsettled."""
        rows = ((window and window.label, own) for own, window in windows.items())
        with self._connected() as database:
            database.executemany("UPDATE reviews SET settled = taught IS ? WHERE id = ?", rows)

    def _rows(self, query: str, values: Any = ()) -> list[Json]:
        with self._connected() as database:
            database.row_factory = sqlite3.Row
            return list(map(dict, database.execute(query, values)))

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, WAITING_SECONDS)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise DataError(f"The event database cannot be used: {error}.") from None
