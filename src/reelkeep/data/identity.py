"""What is found out about clips before they are encoded: their hash, length and soundness.

A clip's hash is that of its content, and does not depend on its path.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.core.files import CLIP_DIGITS
from reelkeep.core.machine import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.spans import Place
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.video.frame_folder import frame_files
from reelkeep.video.reader import duration_seconds, unreadable
from reelkeep.video.rendering import Rendering

FEWEST_RANGES_SURVEYED = 4


@dataclass(frozen=True)
class Verdict:
    """The result of test decoding a clip.

    A `fault` makes the clip unusable. With `damage`, a part of it can still be used.
    """

    fault: str | None = None
    damage: str | None = None
    doubts: tuple[str, ...] = ()


def identify(clips: ClipSet, progress: Progress) -> ClipSet:
    """Give each clip its `hash`, or a `fault` if its bytes cannot be read."""
    paths = list(
        dict.fromkeys(clip.path for clip in clips.clips if not clip.fault and clip.frames is None)
    )
    contents: dict[Path, str | VideoError] = {}
    with progress.stage("Reading files", len(paths)) as advance:
        for path, content in zip(paths, ordered_map(_content, paths), strict=True):
            contents[path] = content
            advance()

    def identified(clip: Clip) -> Clip:
        if clip.fault:
            return clip
        content = contents[clip.path] if clip.frames is None else _frames_hash(clip.frames)
        if isinstance(content, VideoError):
            return replace(clip, fault=content.problem.cause)
        # Models store these hashes, so this text must never change.
        end = None if clip.end_seconds is None else float(clip.end_seconds)
        texts = f"{content} {float(clip.start_seconds or 0)} {end}", f"{content} 0.0 None", content
        own, whole, file = (hashlib.sha256(text.encode()).hexdigest() for text in texts)
        return replace(clip, hash=own, whole_hash=whole, file_hash=file)

    return replace(clips, clips=tuple(map(identified, clips.clips)))


def try_clips(
    clips: Sequence[Clip], positions: Floats, rendering: Rendering, progress: Progress
) -> list[Verdict]:
    """Test each clip by decoding its frames at `positions`, or by a survey of its file's ranges."""
    ranges = defaultdict(list)
    for row, clip in enumerate(clips):
        if clip.is_range and not clip.fault:
            ranges[clip.path].append(row)
    shared = [rows for rows in ranges.values() if len(rows) >= FEWEST_RANGES_SURVEYED]

    def survey(rows: list[int]) -> dict[int, Verdict]:
        from reelkeep.video.survey import survey_ranges

        times = [(clips[row].start_seconds, clips[row].end_seconds) for row in rows]
        found = zip(
            rows, survey_ranges(clips[rows[0]].path, times, positions, rendering), strict=True
        )
        return {row: Verdict(doubts=doubts) for row, doubts in found if doubts is not None}

    def sampled(row: int) -> dict[int, Verdict]:
        if fault := clips[row].fault:
            return {row: Verdict(fault)}
        try:
            sample = clips[row].sample(positions, rendering)
        except VideoError as error:
            return {row: Verdict(error.problem.cause)}
        return {row: Verdict(None, sample.damage, sample.doubts)}

    verdicts: dict[int, Verdict] = {}
    rest = (row for row in range(len(clips)) if row not in verdicts)
    with progress.stage("Checking clips", len(clips)) as advance:
        for found in chain(ordered_map(survey, shared), ordered_map(sampled, rest)):
            verdicts |= found
            for _ in found:
                advance()
    return [verdicts[row] for row in range(len(clips))]


def with_lengths(data: FeatureSet) -> FeatureSet:
    """Add the clips' lengths and places, which set a timeline's window and its smoothing."""
    if not data.clips:
        return data
    seconds = tuple(_clip_seconds(data.clips))
    return replace(data, seconds=seconds, places=tuple(map(_place, data.clips, seconds)))


def places_of(data: ClipSet | FeatureSet) -> list[Place | None]:
    """Return where each identified clip lies in its recording. Only a time range has a place."""
    if isinstance(data, FeatureSet):
        return list(data.places or [None] * len(data))
    ranges = [clip for clip in data.clips if clip.is_range]
    places = map(_place, ranges, _clip_seconds(ranges))
    return [next(places) if clip.is_range else None for clip in data.clips]


def _content(path: Path) -> str | VideoError:
    try:
        return " ".join(map(_file_hash, frame_files(path) if path.is_dir() else [path]))
    except VideoError as error:
        return error
    except OSError as error:
        return unreadable(path, error)


def _frames_hash(frames: Pixels) -> str:
    return f"{frames.shape} {hashlib.sha256(np.ascontiguousarray(frames).data).hexdigest()}"


def _file_hash(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise VideoError(path, "not a regular file")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _place(clip: Clip, seconds: float) -> Place | None:
    if not (clip.is_range and seconds and clip.file_hash):
        return None
    start = clip.start_seconds or 0
    own, recording = (start, round(start + seconds, 6)), clip.file_hash[:CLIP_DIGITS]
    start, end = (round(time, 3) for time in clip.piece_of or own)
    return Place(recording, start, end, None if own == (start, end) else own, clip.gap)


def _clip_seconds(clips: Sequence[Clip]) -> list[float]:
    """Return each clip's length in seconds, or 0 where it is unknown, as for a frame folder."""
    paths = list(dict.fromkeys(clip.path for clip in clips if clip.frames is None))
    files = dict(zip(paths, ordered_map(_file_seconds, paths), strict=True))
    return [
        max(
            min(clip.end_seconds or math.inf, files.get(clip.path, 0)) - (clip.start_seconds or 0),
            0,
        )
        for clip in clips
    ]


def _file_seconds(path: Path) -> float:
    try:
        return duration_seconds(path) or 0
    except VideoError:
        return 0
