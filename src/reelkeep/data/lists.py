"""List files: path,label[,split,start,end], a clip a row."""

import logging
import re
from pathlib import Path

from reelkeep.core.errors import DataError
from reelkeep.data.clips import SPLIT_NAMES, Clip, class_name
from reelkeep.data.tables import Row, read_table

log = logging.getLogger(__name__)

COLUMNS = {
    "path": {"path", "file", "filename", "filepath", "video", "videopath", "clip"},
    "label": {"label", "class", "classname", "action", "category"},
    "split": {"split", "subset", "set", "partition"},
    "start": {
        "start",
        "starttime",
        "timestart",
        "startseconds",
        "startsec",
        "begin",
        "starts",
        "tstart",
        "from",
    },
    "end": {"end", "endtime", "timeend", "endseconds", "endsec", "ends", "tend", "to", "stop"},
}
TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?)", re.ASCII
)
TIME_HINTS = {"start": {"start", "begin", "onset"}, "end": {"end", "stop", "offset"}}
MOST_ERRORS_SHOWN = 20


def read_list(path: Path) -> list[Clip]:
    """Paths count from the list's folder. Every faulty row is reported at once."""
    rows = read_table(path)
    columns, width, rows = _header(path, rows)
    times = [
        row.cells[i]
        for row in rows
        for name, i in columns.items()
        if name in ("start", "end") and i < len(row.cells)
    ]
    decimal_commas = any("," in time for time in times)
    clips, errors = [], []
    for row in rows:
        try:
            if any(row.cells[width:]):
                raise ValueError(f"more than {width} values; put quotes round any that has a comma")
            cells = {name: row.cells[i] for name, i in columns.items() if i < len(row.cells)}
            clips.append((row.line, _clip(path.parent, cells, decimal_commas)))
        except ValueError as error:
            errors.append((row.line, str(error)))
    for name in "label", "split":
        if any(getattr(clip, name) for _, clip in clips):
            missing = (line for line, clip in clips if not getattr(clip, name))
            errors += [(line, f"no {name}, though other rows have one") for line in missing]
    if errors:
        lines = [f"{path}, line {line}: {cause}" for line, cause in sorted(errors)]
        if len(lines) > MOST_ERRORS_SHOWN:
            lines[MOST_ERRORS_SHOWN:] = [f"and {len(lines) - MOST_ERRORS_SHOWN} more"]
        raise DataError("\n".join(["A list's rows are path,label[,split,start,end].", *lines]))
    return [clip for _, clip in clips]


def _header(path: Path, rows: list[Row]) -> tuple[dict[str, int], int, list[Row]]:
    """Each column's place, the number of columns, and the rows below the header."""
    for at, row in enumerate(rows):
        words = [re.sub(r"[\W_]", "", cell.lower()) for cell in row.cells]
        found = {
            name: [i for i, word in enumerate(words) if word == name]
            or [i for i, word in enumerate(words) if word in spellings]
            for name, spellings in COLUMNS.items()
        }
        if found["path"] and (found["label"] or at == 0):
            for name, places in found.items():
                if len(places) > 1:
                    raise DataError(f"{path}, line {row.line}: two columns could be the {name}.")
            columns = {name: places[0] for name, places in found.items() if places}
            _check_unused(path, row, rows[at + 1 :], columns)
            return columns, len(row.cells), rows[at + 1 :]
        if (
            "." in row.cells[0]
            and len(row.cells) > 1
            and _locate(path.parent, row.cells[0]).exists()
        ):
            break
    return {name: i for i, name in enumerate(COLUMNS)}, len(COLUMNS), rows


def _check_unused(path: Path, header: Row, rows: list[Row], columns: dict[str, int]) -> None:
    """Passing over times would encode whole videos; passing over splits would learn test clips."""
    unused = {i: title for i, title in enumerate(header.cells) if i not in columns.values()}
    for i, title in unused.items():
        values = {row.cells[i].lower() for row in rows if i < len(row.cells)} - {""}
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+", title)
        meant = [n for n, hints in TIME_HINTS.items() if hints & {word.lower() for word in words}]
        meant += ["split"] if values and values <= SPLIT_NAMES.keys() else []
        for name in meant:
            if name not in columns:
                unit = "" if name == "split" else ", with times in seconds,"
                raise DataError(
                    f"{path}, line {header.line}: the column {title!r} may be the {name}. Call it "
                    f"{name!r}{unit} if it is, or remove it."
                )
    if titles := [repr(title) for title in unused.values() if title]:
        log.warning("%s: these columns are not used: %s.", path, ", ".join(titles))


def _clip(folder: Path, cells: dict[str, str], decimal_commas: bool) -> Clip:
    if not cells.get("path"):
        raise ValueError("no path")
    split = cells.get("split", "")
    if split and split.lower() not in SPLIT_NAMES:
        raise ValueError(f"the split is {split!r}, not train, val or test")
    return Clip(
        path=_locate(folder, cells["path"]),
        label=class_name(cells.get("label", "")),
        split=SPLIT_NAMES.get(split.lower(), ""),
        start_seconds=_seconds(cells.get("start", ""), decimal_commas),
        end_seconds=_seconds(cells.get("end", ""), decimal_commas),
    )


def _locate(folder: Path, text: str) -> Path:
    path = folder / text
    return path if "\\" not in text or path.exists() else folder / text.replace("\\", "/")


def _seconds(text: str, decimal_commas: bool) -> float | None:
    if not text:
        return None
    if decimal_commas and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise ValueError(f"{text!r} may have decimals or thousands; write all times like 1200.5")
    match = TIME.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a time; write seconds, mm:ss or hh:mm:ss")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds
