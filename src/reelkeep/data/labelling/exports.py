"""Reading the exports of Label Studio, CVAT and ELAN as clips."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from reelkeep.core.errors import DataError
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import SPLIT_NAMES, Clip, class_name
from reelkeep.data.frame_clock import FrameClock, tidy
from reelkeep.data.labelling.files import (
    faults_of,
    looks_like_export,
    possible_exports,
    read_recordings,
)
from reelkeep.data.labelling.recording import Recording, Stretch
from reelkeep.data.labelling.videos import Videos
from reelkeep.data.reading import Reading

log = logging.getLogger(__name__)


def read_exports(path: Path, reading: Reading) -> list[Clip]:
    """Read one export, or all in and below a folder, where train/ and test/ give the splits.

    Each recording also gives a clip without a label: the part of it that was there to be labelled.
    """
    folder = path if path.is_dir() else path.parent
    videos, clock = Videos(reading.folder or folder, folder), FrameClock(reading.fps)
    clips: list[Clip] = []
    tiers = set()
    for file, recordings in _exports(path, reading):
        above = (SPLIT_NAMES.get(part.lower()) for part in file.parent.relative_to(folder).parts)
        split = next(filter(None, above), "")
        with faults_of(file):
            for recording in recordings:
                video = videos.find(file, recording.names, alone=len(recordings) == 1)
                clips += _clips(replace(video, split=split), recording, clock)
                tiers |= {recording.tier} - {None}
        stretches = (each for recording in recordings for each in recording.stretches)
        if single := sum(each.in_frames and each.start == each.end for each in stretches):
            count = counted(single, "label")
            log.warning("%s has %s on a single frame, which shows no movement.", file, count)
    if len(tiers) > 1:
        names = listed(sorted(map(repr, tiers)))
        raise DataError(
            f"{path}: its labels lie in several tiers. Choose one with --tier: {names}."
        )
    if any(c.split for c in clips) and (odd := next((c for c in clips if not c.split), None)):
        raise DataError(f"{path}: {odd.path.name} has no split, though others have. Give it one.")
    clock.report(path)
    return clips


def _exports(path: Path, reading: Reading) -> Iterator[tuple[Path, list[Recording]]]:
    """In a folder, the files of other programs are passed over."""
    for file in possible_exports(path) if path.is_dir() else [path]:
        try:
            with faults_of(file):
                recordings = read_recordings(file, reading)
        except DataError:
            if file == path or looks_like_export(file):
                raise
        else:
            yield file, recordings


def _clips(video: Clip, recording: Recording, clock: FrameClock) -> Iterator[Clip]:
    split = video.split or SPLIT_NAMES.get(recording.split.lower(), "")
    video = replace(video, split=split, group=class_name(recording.group))
    clock = FrameClock(recording.fps) if recording.fps else clock
    for stretch in sorted(recording.stretches, key=lambda each: each.start or 0):
        if not (label := class_name(stretch.label)):
            raise ValueError("a label is empty; name it in the tool")
        yield _cut(replace(video, label=label), stretch, clock)
    yield _cut(video, recording.extent, clock)


def _cut(clip: Clip, stretch: Stretch, clock: FrameClock) -> Clip:
    times = stretch.start, stretch.end
    if not all(math.isfinite(time) for time in times if time is not None):
        raise ValueError(f"a time of {clip.label!r} is not a number")
    if stretch.in_frames:
        return clock.cut(clip, *(None if frame is None else int(frame) for frame in times))
    start, end = (None if time is None else tidy(time) for time in times)
    return replace(clip, start_seconds=start, end_seconds=end)
