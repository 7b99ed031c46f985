"""Recognising the files that labelling tools export, and giving each to the reader of its tool."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException

from reelkeep.core.errors import DataError
from reelkeep.data.folders import EXPORT_SUFFIXES, LIST_SUFFIXES
from reelkeep.data.labelling.cvat import read_cvat
from reelkeep.data.labelling.elan import read_elan
from reelkeep.data.labelling.event_tables import (
    boris_header,
    is_label_track,
    read_boris,
    read_label_track,
)
from reelkeep.data.labelling.label_studio import read_label_studio
from reelkeep.data.labelling.recording import (
    NotAnExportError,
    Recording,
    choose_tier,
    require_few_stretches,
)
from reelkeep.data.labelling.unread import unread_json, unread_table
from reelkeep.data.labelling.xml_files import open_xml
from reelkeep.data.lists.tables import first_rows, read_table, read_text
from reelkeep.data.reading import Reading

MARKS = re.compile(
    r'<ANNOTATION_DOCUMENT|<annotations>|annotations\.xml|"(from_name|was_cancelled|inner_id'
    r'|annotation_id)"|"annotations": ?\[\]'
)
HEAD_BYTES = 2**16
GIVE_AN_EXPORT = (
    "Give Label Studio's JSON, 'CVAT for video' or 'CVAT for images', ELAN's .eaf, or a list with "
    "the columns path, label, start and end."
)


def looks_like_export(path: Path) -> bool:
    """Judge by the start of the file whether it is an export that can be read."""
    if (suffix := path.suffix.lower()) in LIST_SUFFIXES:
        rows = first_rows(_head(path))
        return boris_header(rows) is not None or is_label_track(rows)
    return suffix in EXPORT_SUFFIXES and (suffix == ".eaf" or bool(MARKS.search(_head(path))))


def refuse_unread_export(path: Path, reading: Reading) -> None:
    """Raise DataError, with what to give instead, for a known kind of file that is not read."""
    cause, suffix = None, path.suffix.lower()
    if suffix == ".json" and not looks_like_export(path):
        cause = unread_json(_head(path))
    elif suffix in LIST_SUFFIXES:
        head = _head(path)
        cause = unread_table(head, first_rows(head), reading.folder or path.parent)
    if cause:
        raise DataError(f"{cause}.", input=path)


def read_recordings(path: Path, reading: Reading) -> list[Recording]:
    if (suffix := path.suffix.lower()) == ".json":
        return read_label_studio(path, json.loads(read_text(path)), reading.tier, reading.fps)
    if suffix in LIST_SUFFIXES:
        return _read_table(path, reading)
    with open_xml(path) as (tag, elements):
        if tag == "annotations":
            return read_cvat(path, elements, reading.tier)
        if tag != "ANNOTATION_DOCUMENT":
            raise NotAnExportError
        root = Element(tag)
        root.extend(list(elements))
    return read_elan(path, root, reading.tier)


@contextmanager
def faults_of(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with an export into a `DataError` that names it."""
    try:
        yield
    except DataError as error:
        error.input = error.input or str(path)
        raise
    except NotAnExportError:
        raise DataError("not an export that can be read.", GIVE_AN_EXPORT, input=path) from None
    except DefusedXmlException:
        raise DataError(
            "its XML declares entities, which are unsafe to read.", input=path
        ) from None
    except (ParseError, json.JSONDecodeError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"damaged ({error}).", "Export it again.", input=path) from None
    except OSError as error:
        raise DataError(f"cannot be read: {error.strerror}.", input=path) from None
    except ValueError as error:
        raise DataError(f"{error}.", input=path) from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise DataError(
            f"not laid out as the tool exports it ({error!r}).", "Export it again.", input=path
        ) from None


def _read_table(path: Path, reading: Reading) -> list[Recording]:
    if not looks_like_export(path):
        raise NotAnExportError
    choose_tier({}, reading.tier)
    rows = read_table(path)
    header = boris_header(rows)
    require_few_stretches(len(rows) // 2)  # A stretch takes two rows at most.
    return read_label_track(rows) if header is None else read_boris(rows, header)


def _head(path: Path) -> str:
    """Return the ASCII at the start of a file, which is enough to tell its kind."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(HEAD_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    return ""
