"""A table of start, end and label that is named as its video, such as Audacity's label track."""

from collections.abc import Sequence
from itertools import dropwhile

from reelkeep.data.labelling.recording import Recording, Stretch
from reelkeep.data.lists.headers import named_columns, title_words
from reelkeep.data.lists.paths import has_video_ending
from reelkeep.data.lists.tables import SAMPLE_LINES, Row
from reelkeep.data.lists.times import doubtful_marks, is_time, seconds

AUDACITY_COLUMNS = {"start": 0, "end": 1, "label": 2}
FREQUENCIES = "\\"  # Audacity starts a line with this to give the label above it a range of pitch.


def is_label_track(rows: Sequence[Row]) -> bool:
    sample = _table(rows[:SAMPLE_LINES])
    if not sample or any(has_video_ending(cell) for row in sample for cell in row.cells):
        return False
    if _titled_columns(sample[0]):
        return True
    timed = sum(is_time(row.cell(0)) and is_time(row.cell(1)) for row in sample)
    labels = {row.cell(2) for row in sample} - {""}
    # Three numbers may also be a sensor's readings, or a frame folder's name, length and class.
    measured = all(map(is_time, labels)) and not all(map(str.isdecimal, labels))
    whole = all(cell.isdecimal() for row in sample for cell in row.cells)
    narrow = any(row.cells[2:] for row in sample) and not any(any(r.cells[3:]) for r in sample)
    return timed > len(sample) / 2 and narrow and not (measured or whole)


def read_label_track(rows: Sequence[Row]) -> list[Recording]:
    rows = _table(rows)
    titled = _titled_columns(rows[0])
    start, end, label = ((titled or AUDACITY_COLUMNS)[name] for name in AUDACITY_COLUMNS)
    width = len(rows[0].cells) if titled else len(AUDACITY_COLUMNS)
    body = rows[bool(titled) :]
    doubtful = doubtful_marks((row.cell(at) for row in body for at in (start, end)), False)
    stretches = []
    for row in body:
        try:
            times = seconds(row.cell(start), doubtful), seconds(row.cell(end), doubtful)
            if any(row.cells[width:]):
                raise ValueError("too many values; put quotes round a label with the delimiter")
            if row.cell(label):
                stretches.append(Stretch(row.cell(label), *times))
            elif times[0] != times[1]:
                raise ValueError("no label; add it, or remove the row")
        except ValueError as error:
            raise ValueError(f"line {row.line}: {error}") from None
    return [Recording([], stretches)]


def _table(rows: Sequence[Row]) -> list[Row]:
    """Leave out a title above the table, and the lines that give frequencies."""
    below = dropwhile(lambda row: row.filled == 1 and not is_time(row.cell(0)), rows)
    return [row for row in below if row.cell(0) != FREQUENCIES]


def _titled_columns(header: Row) -> dict[str, int] | None:
    """Any column but a duration might name the videos, so it makes the table a list."""
    named = named_columns(header.cells)
    durations = sum("duration" in title_words(title) for title in header.cells)
    if named.keys() == AUDACITY_COLUMNS.keys() and header.filled - durations == len(named):
        return {name: places[0] for name, places in named.items()}
    return None
