"""Reading the exports of labelling tools as clips."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import Clip, class_name
from reelkeep.data.folders import possible_exports
from reelkeep.data.labelling.files import (
    faults_of,
    looks_like_export,
    read_recordings,
    refuse_unread_export,
)
from reelkeep.data.labelling.label_studio import assumed_rate
from reelkeep.data.labelling.recording import (
    NothingLabelledError,
    Recording,
    Stretch,
    require_few_stretches,
)
from reelkeep.data.labelling.videos import Videos
from reelkeep.data.lists.tables import CONTROL
from reelkeep.data.ranges import FrameClock, frame_seconds, shorter_than_a_frame, tidy
from reelkeep.data.reading import Reading
from reelkeep.data.splits import split_in, splits_among

log = logging.getLogger(__name__)


def read_exports(path: Path, reading: Reading) -> list[Clip]:
    """Read one export, or all in and below a folder, where train/ and test/ give the splits.

    Each recording also gives clips without a label: the parts of it that were there to be labelled.
    An export that gives no stretch is refused, or left out if others in the folder give some.
    """
    folder, files = (path, list(possible_exports(path))) if path.is_dir() else (path.parent, [path])
    videos, clock = Videos(reading.folder or folder, folder), FrameClock(reading.fps)
    above = {file: file.parent.relative_to(folder).parts for file in files}
    splits = splits_among(name for names in above.values() for name in names)
    clips: list[Clip] = []
    read: list[Recording] = []
    empty, count = [], 0
    for file in files:
        split = next(filter(None, map(splits.get, above[file])), "")
        try:
            if recordings := _recordings(file, reading, required=file == path):
                with faults_of(path):
                    count += sum(len(each.stretches) for each in recordings)
                    require_few_stretches(count)
                with faults_of(file):
                    clips += _clips(file, recordings, split, videos, clock)
                read += recordings
        except NothingLabelledError as error:
            empty.append((file, error))
    if empty and not clips:
        file, first = empty[0]
        raise DataError(first.cause, *first.remedies, input=file)
    for file, each in empty:
        log.warning("%s is left out: %s %s", file, each.cause, *each.remedies)
    for file in () if clips else files:
        refuse_unread_export(file, reading)
    _require_one_tier(path, read)
    if any(c.split for c in clips) and (odd := next((c for c in clips if not c.split), None)):
        raise DataError(
            f"{odd.path.name} has no split, though others have.", "Give it one.", input=path
        )
    clock.report(path)
    videos.report(path)
    return clips


def _recordings(file: Path, reading: Reading, required: bool) -> list[Recording]:
    """Unless it is `required`, the file of another program is passed over."""
    try:
        with faults_of(file):
            return read_recordings(file, reading)
    except DataError:
        if required or looks_like_export(file):
            raise
        return []


def _require_one_tier(path: Path, recordings: list[Recording]) -> None:
    tiers = sorted({repr(each.tier) for each in recordings if each.tier is not None})
    if len(tiers) > 1:
        raise DataError(
            "its labels lie in several tiers.",
            Remedy("Choose one with {}: {}.", Option("tier"), listed(tiers)),
            input=path,
        )
    if tiers and any(each.tiers_are_classes for each in recordings):
        raise DataError(
            f"some files have their labels in the tier {tiers[0]}, and others have annotations "
            "without values.",
            "Give those their values in ELAN, or move the files out.",
            input=path,
        )


def _clips(
    file: Path, recordings: list[Recording], split: str, videos: Videos, clock: FrameClock
) -> list[Clip]:
    clips: list[Clip] = []
    short: list[Clip] = []
    assumed = set()
    for recording in recordings:
        video = replace(
            videos.find(file, recording.names, alone=len(recordings) == 1),
            split=split or split_in(recording.split),
            group=class_name(recording.group),
        )
        fps = recording.fps
        if recording.rate_unknown:
            shown = None if video.fault else frame_seconds(video.path)
            assumed.add(fps := assumed_rate(recording.stretches, shown and round(1 / shown, 2)))
        own_clock = FrameClock(fps) if fps else clock
        labelled = list(_labelled(video, recording.stretches, own_clock))
        rows = shorter_than_a_frame(labelled)
        short += (labelled[row] for row in sorted(rows))
        clips += (clip for row, clip in enumerate(labelled) if row not in rows)
        if not labelled or len(rows) < len(labelled):
            clips += (_cut(video, extent, own_clock) for extent in recording.extents)
    if not any(clip.label for clip in clips):
        if short:
            raise NothingLabelledError(
                "each of its labels marks a point, or less than a frame.",
                "Give each action a start and an end, with times in seconds, not a spreadsheet's "
                "fractions of a day.",
            )
        raise NothingLabelledError(
            "nothing is labelled in it.", "Label the actions, and export it again."
        )
    _warn(file, recordings, short, assumed)
    return clips


def _warn(file: Path, recordings: list[Recording], short: list[Clip], assumed: set[float]) -> None:
    if assumed:
        log.warning(
            "%s does not say at what rate Label Studio counted frames, so %s a second is used. The "
            "other likely rates move no label by over half a second. %s",
            file,
            " or ".join(f"{rate:g}" for rate in sorted(assumed)),
            Remedy("{} sets the rate.", Option("fps")),
        )
    if short:
        count, first = counted(len(short), "label"), short[0]
        message = "%s: left out %s shorter than a frame, such as %r in %s."
        log.warning(message, file, count, first.label, first.name)
    stretches = (each for recording in recordings for each in recording.stretches)
    if single := sum(each.in_frames and each.start == each.end for each in stretches):
        count = counted(single, "label")
        log.warning("%s has %s on a single frame, which shows no movement.", file, count)


def _labelled(video: Clip, stretches: list[Stretch], clock: FrameClock) -> Iterator[Clip]:
    """Two people who do the same thing for the same time give one clip."""
    for stretch in sorted(dict.fromkeys(stretches), key=lambda each: each.start or 0):
        if not (label := class_name(stretch.label)):
            raise ValueError("a label is empty; name it in the tool")
        if CONTROL.search(label):
            raise ValueError(f"the label {label[:60]!r} holds a control character; remove it")
        yield _cut(replace(video, label=label), stretch, clock)


def _cut(clip: Clip, stretch: Stretch, clock: FrameClock) -> Clip:
    times = stretch.start, stretch.end
    if not all(math.isfinite(time) for time in times if time is not None):
        raise ValueError(f"a time of {clip.label!r} is not a number")
    if stretch.in_frames:
        return clock.cut(clip, *(None if frame is None else int(frame) for frame in times))
    start, end = (None if time is None else tidy(time) for time in times)
    return replace(clip, start_seconds=start, end_seconds=end)
