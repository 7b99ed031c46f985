"""The crop that a container asks a player for. PyAV does not pass it on, so it is read here."""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from reelkeep.video.container import Video

Span = tuple[int, int]  # Where an element's content starts and ends in the file.
MOST_ELEMENTS = 1000
# The boxes from a track to its first sample description, and the bytes before their own boxes.
MP4_PATH = (b"mdia", 0), (b"minf", 0), (b"stbl", 0), (b"stsd", 8), (None, 78)
SEGMENT, TRACKS, TRACK, TRACK_VIDEO, CLUSTER = 0x18538067, 0x1654AE6B, 0xAE, 0xE0, 0x1F43B675
MATROSKA_EDGES = 0x54CC, 0x54BB, 0x54DD, 0x54AA


class Margins(NamedTuple):
    """The stored pixels to hide at each edge."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


def hidden_margins(video: Video, width: int, height: int) -> Margins:
    """Read MP4's clean aperture or Matroska's pixel crop. One that is invalid is ignored."""
    if video.streamed or not video.is_in("mov", "matroska"):
        return Margins()
    with video.path.open("rb") as file:
        whole = 0, video.path.stat().st_size
        try:
            if video.is_in("mov"):
                found = _clean_aperture(file, whole, video.stream.index, width, height)
            else:
                number = list(video.container.streams.video).index(video.stream)
                found = _pixel_crop(file, whole, number)
        except (IndexError, StopIteration, ZeroDivisionError, struct.error):  # There is none.
            return Margins()
    fits = found.left + found.right < width and found.top + found.bottom < height
    return found if fits and min(found) >= 0 else Margins()


def _clean_aperture(file: BinaryIO, whole: Span, track: int, width: int, height: int) -> Margins:
    start, end = list(_boxes(file, next(_boxes(file, whole, b"moov")), b"trak"))[track]
    for kind, header in (*MP4_PATH, (b"clap", 0)):
        start, end = next(_boxes(file, (start, end), kind))
        start += header
    file.seek(start)
    numbers = struct.unpack(">4IiIiI", file.read(32))
    across, down, x, y = (numbers[at] / numbers[at + 1] for at in range(0, 8, 2))
    left, top = int((width - across) / 2 + x), int((height - down) / 2 + y)  # From the centre.
    return Margins(left, top, width - left - round(across), height - top - round(down))


def _boxes(file: BinaryIO, within: Span, wanted: bytes | None) -> Iterator[Span]:
    at, end = within
    for _ in range(MOST_ELEMENTS):
        if at + 8 > end:
            return
        file.seek(at)
        size, kind = struct.unpack(">I4s", file.read(8))
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - at
        if wanted in (kind, None):
            yield file.tell(), min(at + size, end)
        at += max(size, 8)


def _pixel_crop(file: BinaryIO, whole: Span, number: int) -> Margins:
    def children(parent: Span, wanted: int) -> Iterator[Span]:
        return (span for kind, span in _elements(file, parent) if kind == wanted)

    tracks = children(next(children(next(children(whole, SEGMENT)), TRACKS)), TRACK)
    pictures = (span for track in tracks for span in children(track, TRACK_VIDEO))
    values = {
        kind: int.from_bytes(file.read(min(end - start, 8)))
        for kind, (start, end) in _elements(file, next(islice(pictures, number, None)))
    }
    return Margins(*(values.get(edge, 0) for edge in MATROSKA_EDGES))


def _elements(file: BinaryIO, within: Span) -> Iterator[tuple[int, Span]]:
    """Yield the elements before the first frame, with the file at the start of their content."""
    at, end = within
    for _ in range(MOST_ELEMENTS):
        if at >= end:
            return
        file.seek(at)
        kind, size = _variable_integer(file), _variable_integer(file)
        if kind == CLUSTER:
            return
        length = size - 2 ** size.bit_length() // 2  # The highest bit only marks the width.
        at = min((start := file.tell()) + length, end)
        yield kind, (start, at)


def _variable_integer(file: BinaryIO) -> int:
    first = file.read(1)
    return int.from_bytes(first + file.read(8 - first[0].bit_length()))
