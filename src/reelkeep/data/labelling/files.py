"""Finding the files that labelling tools export, and parsing them."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from reelkeep.core.errors import DataError
from reelkeep.core.text import byte_size
from reelkeep.data.folders import is_hidden
from reelkeep.data.labelling.cvat import read_cvat
from reelkeep.data.labelling.elan import read_elan
from reelkeep.data.labelling.label_studio import read_label_studio
from reelkeep.data.labelling.recording import NotAnExportError, Recording
from reelkeep.data.lists.tables import MOST_LIST_BYTES, read_text, require_list_size
from reelkeep.data.reading import Reading
from reelkeep.video.frame_order import natural_key

EXPORT_SUFFIXES = {".json", ".xml", ".eaf", ".zip"}
IN_ARCHIVE = "annotations.xml"
MARKS = re.compile(
    rb'<ANNOTATION_DOCUMENT|<annotations>|annotations\.xml|"(from_name|was_cancelled|inner_id'
    rb'|annotation_id)"|"annotations": ?\[\]'
)
HEAD_BYTES = 2**16


def possible_exports(folder: Path, depth: int | None = None) -> Iterator[Path]:
    """Yield the files with an export's extension, from at most `depth` folders down."""
    for name, inner, files in os.walk(folder):
        deeper = depth is None or len(Path(name).relative_to(folder).parts) < depth
        inner[:] = sorted(each for each in inner if deeper and not is_hidden(each))
        paths = (Path(name, each) for each in files if not is_hidden(each))
        yield from sorted(
            (p for p in paths if p.suffix.lower() in EXPORT_SUFFIXES), key=natural_key
        )


def looks_like_export(path: Path) -> bool:
    """Judge by the first bytes, without the zeros of UTF-16."""
    if path.suffix.lower() in EXPORT_SUFFIXES and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            head = file.read(HEAD_BYTES).replace(b"\0", b"")
            return path.suffix.lower() == ".eaf" or bool(MARKS.search(head))
    return False


def read_recordings(path: Path, reading: Reading) -> list[Recording]:
    if path.suffix.lower() == ".json":
        return read_label_studio(path, json.loads(read_text(path)), reading.tier, reading.fps)
    root = fromstring(_xml(path))
    if root.tag == "ANNOTATION_DOCUMENT":
        return read_elan(path, root, reading.tier)
    if root.tag == "annotations":
        return read_cvat(path, root, reading.tier)
    raise NotAnExportError


@contextmanager
def faults_of(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with an export into a `DataError` that names it."""
    try:
        yield
    except DataError:
        raise
    except NotAnExportError:
        raise DataError(f"{path}: not an export of Label Studio, CVAT or ELAN.") from None
    except DefusedXmlException:
        raise DataError(f"{path}: its XML declares entities, which are unsafe to read.") from None
    except (ParseError, json.JSONDecodeError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"{path}: damaged ({error}). Export it again.") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise DataError(f"{path}: {error}.") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise DataError(f"{path}: not laid out as the tool exports it ({error!r}).") from None


def _xml(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        require_list_size(path)
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        found = [each for each in archive.infolist() if Path(each.filename).name == IN_ARCHIVE]
        if not found:
            raise NotAnExportError
        if found[1:]:
            raise ValueError("it holds several exports; unpack it, and give the folder")
        if found[0].file_size > MOST_LIST_BYTES:
            raise ValueError(f"its {IN_ARCHIVE} is over the limit of {byte_size(MOST_LIST_BYTES)}")
        return archive.read(found[0])
