"""Tables of events: those that BORIS exports, and label tracks such as Audacity's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from reelkeep.data.clips import class_name
from reelkeep.data.labelling.recording import NothingLabelledError, Recording, Stretch
from reelkeep.data.lists.headers import bare_title, named_columns, title_words
from reelkeep.data.lists.paths import has_video_ending
from reelkeep.data.lists.tables import SAMPLE_LINES, Row, doubtful_marks, is_time, seconds

MEDIA_TITLES = "mediafilename", "mediafilepath", "mediafile"
KIND_TITLES = "behaviortype", "status"
OFFSET_TITLE = "timeoffsets"  # That is, "Time offset (s)".

Event = dict[str, str]  # A row's cells by their bare titles, and its `line`.

AUDACITY_COLUMNS = {"start": 0, "end": 1, "label": 2}
FREQUENCIES = "\\"  # Audacity starts a line with this to give the label above it a range of pitch.


def boris_header(rows: Sequence[Row]) -> int | None:
    """Return the index of the header. Older versions describe the observation above it."""
    for at, row in enumerate(rows[:SAMPLE_LINES]):
        titles = set(map(bare_title, row.cells))
        tabular = "time" in titles and not titles.isdisjoint(KIND_TITLES)
        aggregated = {"starts", "stops"} <= titles and {"observationid", "behaviortype"} & titles
        own = not titles.isdisjoint(["observationid", *MEDIA_TITLES])
        if "behavior" in titles and own and (tabular or aggregated):
            return at
    return None


def read_boris(rows: Sequence[Row], header: int) -> list[Recording]:
    """Each observation is a recording. A point event is a stretch of no length."""
    titles = list(map(bare_title, rows[header].cells))
    above = [(bare_title(row.cell(0)), row.cell(1)) for row in rows[:header]]
    observations = defaultdict(list)
    for row in rows[header + 1 :]:
        if row.cells != rows[header].cells:
            event = dict(above) | dict(zip(titles, map(class_name, row.cells), strict=False))
            observations[_first_of(event, ["observationid", *MEDIA_TITLES])].append(
                event | {"line": str(row.line)}
            )
    if not observations:
        raise NothingLabelledError("it holds no events.", "Code the observation in BORIS.")
    playlist = {name for title, name in above if title == "player1"}
    return [_recording(name, events, playlist) for name, events in observations.items()]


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


def _recording(observation: str, events: list[Event], playlist: set[str]) -> Recording:
    first = events[0]
    files = {_first_of(event, MEDIA_TITLES) for event in events} - {"", "NA"}
    # The source is written as `player #1:a.mp4;b.mp4|player #2:c.mp4`.
    source = first.get("source", "").partition("|")[0].removeprefix("player #1:")
    if len(files) > 1 or len(playlist) > 1 or any(";" in name for name in [source, *files]):
        raise ValueError(
            f"the times of the observation {observation!r} run on through several videos; make an "
            "observation of each in BORIS, or write a list with each video's own times"
        )
    offset = _offset(first)
    stretches = [
        Stretch(label, start - offset, end - offset)
        for label, start, end in (_aggregated if "starts" in first else _paired)(events)
    ]
    names = [name for name in [*files, source.strip(), observation] if name]
    return Recording(names, stretches, first.get("split", ""), first.get("group", ""))


def _offset(event: Event) -> float:
    """BORIS adds the observation's time offset to the video's time of each event."""
    written = event.get(OFFSET_TITLE) or "0"
    size = _time(event | {OFFSET_TITLE: written.removeprefix("-")}, OFFSET_TITLE)
    return -size if written.startswith("-") else size


def _aggregated(events: list[Event]) -> Iterator[tuple[str, float, float]]:
    for event in events:
        start = _time(event, "starts")
        point = _first_of(event, KIND_TITLES).upper() == "POINT"
        yield event["behavior"], start, start if point else _time(event, "stops")


def _paired(events: list[Event]) -> Iterator[tuple[str, float, float]]:
    """Subjects may do the same thing at once, and so may one subject with different modifiers."""
    begun: dict[tuple[str, ...], Event] = {}
    for event in sorted(events, key=lambda event: _time(event, "time")):
        label, kind = event["behavior"], _first_of(event, KIND_TITLES).upper()
        key = label, *(v for title, v in event.items() if title.startswith(("subject", "modifier")))
        if kind == "POINT":
            yield label, _time(event, "time"), _time(event, "time")
        elif kind == "START" and key not in begun:
            begun[key] = event
        elif kind == "STOP" and key in begun:
            yield label, _time(begun.pop(key), "time"), _time(event, "time")
        else:
            raise _unpaired(begun.get(key, event))
    if begun:
        raise _unpaired(next(iter(begun.values())))


def _unpaired(event: Event) -> ValueError:
    return ValueError(
        f"line {event['line']}: {event['behavior']!r} is not one of a pair of START and STOP; fix "
        "the unpaired events in BORIS, and export them again"
    )


def _first_of(event: Event, titles: Sequence[str]) -> str:
    return next((event[title] for title in titles if title in event), "")


def _time(event: Event, title: str) -> float:
    try:
        time = seconds(event.get(title, ""), doubtful="")
    except ValueError as error:
        raise ValueError(f"line {event['line']}: {error}") from None
    if time is None:
        raise ValueError(f"line {event['line']}: a time is missing; add it, or remove the row")
    return time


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
