"""ActivityNet's JSON file. Each annotated segment is a clip."""

from pydantic import BaseModel, FiniteFloat

from reelkeep.data.clips import class_name
from reelkeep.research.datasets.annotations import (
    Entry,
    Files,
    Listing,
    Name,
    Span,
    labels_of,
    read_json,
)

SPLITS = {"training": "train", "validation": "test"}  # "testing" has no public labels.
YOUTUBE_ID_LENGTH = 11


class _Segment(BaseModel):
    segment: tuple[FiniteFloat, FiniteFloat]
    label: str


class _Video(BaseModel):
    subset: str
    duration: FiniteFloat | None = None
    annotations: list[_Segment] = []


class _File(BaseModel):
    database: dict[str, _Video]


def read(files: Files) -> Listing | None:
    path = files.named or files.one(r"activity_?net.*\.json")
    if path is None:
        return None
    entries = [
        Entry(name, class_name(part.label), split, span(*part.segment, video.duration))
        for name, video in read_json(path, _File).database.items()
        if (split := SPLITS.get(video.subset))
        for part in video.annotations
    ]
    return Listing((path,), labels_of(entries), tuple(entries))


def span(start: float, end: float, duration: float | None) -> Span:
    """Return a segment's time range, which is empty if it starts after its video has ended."""
    return max(start, 0), (start if duration and start >= duration else end)


def parse_name(name: str) -> Name:
    """Parse a name of the form v_ID or ID. An ID may itself start with v_."""
    return Name(name if len(name) == YOUTUBE_ID_LENGTH else name.removeprefix("v_"))
