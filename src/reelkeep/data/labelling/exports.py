"""Reading the exports of Label Studio, CVAT and ELAN as clips."""

import json
import logging
import math
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from reelkeep.core.errors import DataError
from reelkeep.core.text import byte_size, counted
from reelkeep.data.clips import SPLIT_NAMES, Clip, class_name
from reelkeep.data.folders import is_hidden
from reelkeep.data.frame_clock import FrameClock, tidy
from reelkeep.data.labelling.cvat import read_cvat
from reelkeep.data.labelling.elan import read_elan
from reelkeep.data.labelling.label_studio import read_label_studio
from reelkeep.data.labelling.recording import NotAnExportError, Recording, Stretch
from reelkeep.data.labelling.videos import Videos
from reelkeep.data.lists.tables import MOST_LIST_BYTES, read_text, require_list_size
from reelkeep.data.reading import Reading
from reelkeep.video.frame_order import natural_key

log = logging.getLogger(__name__)

EXPORT_SUFFIXES = {".json", ".xml", ".eaf", ".zip"}
IN_ARCHIVE = "annotations.xml"


def read_exports(path: Path, reading: Reading) -> list[Clip]:
    """Read one export, or all in and below a folder, where train/ and test/ give the splits.

    A recording in which nothing was found to label becomes a clip without a label.
    """
    folder = path if path.is_dir() else path.parent
    videos, clock = Videos(reading.folder or folder), FrameClock(reading.fps)
    clips: list[Clip] = []
    for file in _files(path) if path.is_dir() else [path]:
        try:
            recordings = _recordings(file, reading)
            inner = SPLIT_NAMES.get(file.relative_to(folder).parts[0].lower(), "")
            for recording in recordings:
                video = videos.find(file, recording.names, alone=len(recordings) == 1)
                split = inner or SPLIT_NAMES.get(recording.split.lower(), "")
                video = replace(video, split=split, group=class_name(recording.group))
                own = FrameClock(recording.fps) if recording.fps else clock
                stretches = sorted(recording.stretches, key=lambda each: each.start or 0)
                clips += [_clip(video, each, own) for each in stretches] or [video]
            if single := sum(
                s.in_frames and s.start == s.end for r in recordings for s in r.stretches
            ):
                count = counted(single, "label")
                log.warning("%s has %s on a single frame, which shows no movement.", file, count)
        except NotAnExportError:
            if file == path:
                raise DataError(f"{file}: not an export of Label Studio, CVAT or ELAN.") from None
        except DefusedXmlException:
            raise DataError(
                f"{file}: its XML declares entities, which are unsafe to read."
            ) from None
        except (ParseError, json.JSONDecodeError, zipfile.BadZipFile) as error:
            raise DataError(f"{file}: damaged ({error}). Export it again.") from None
        except OSError as error:
            raise DataError(f"{file}: cannot be read: {error.strerror}.") from None
        except DataError:
            raise
        except ValueError as error:
            raise DataError(f"{file}: {error}.") from None
        except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            raise DataError(f"{file}: not laid out as the tool exports it ({error!r}).") from None
    clock.report(path)
    if any(c.split for c in clips) and (odd := next((c for c in clips if not c.split), None)):
        raise DataError(
            f"{path}: {odd.path.name} has no split, though others have one. Give it one."
        )
    return clips


def _files(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=natural_key):
        if is_hidden(entry.name):
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _files(entry)
        elif entry.suffix.lower() in EXPORT_SUFFIXES:
            yield entry


def _recordings(path: Path, reading: Reading) -> list[Recording]:
    if path.suffix.lower() == ".json":
        return read_label_studio(path, json.loads(read_text(path)), reading.tier, reading.fps)
    root = fromstring(_xml(path))
    if root.tag == "ANNOTATION_DOCUMENT":
        return read_elan(path, root, reading.tier)
    if root.tag == "annotations":
        return read_cvat(path, root, reading.tier)
    raise NotAnExportError


def _xml(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        require_list_size(path)
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        if IN_ARCHIVE not in archive.namelist():
            raise NotAnExportError
        if archive.getinfo(IN_ARCHIVE).file_size > MOST_LIST_BYTES:
            raise ValueError(f"its {IN_ARCHIVE} is over the limit of {byte_size(MOST_LIST_BYTES)}")
        return archive.read(IN_ARCHIVE)


def _clip(video: Clip, stretch: Stretch, clock: FrameClock) -> Clip:
    if not (label := class_name(stretch.label)):
        raise ValueError("a label is empty; name it in the tool")
    clip = replace(video, label=label)
    times = stretch.start, stretch.end
    if not all(math.isfinite(time) for time in times if time is not None):
        raise ValueError(f"a time of {label!r} is not a number")
    if stretch.in_frames:
        return clock.cut(clip, *(None if frame is None else int(frame) for frame in times))
    start, end = (None if time is None else tidy(time) for time in times)
    return replace(clip, start_seconds=start, end_seconds=end)
