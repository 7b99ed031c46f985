"""Streaming the frames of a recording of any length, one at a time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video import doubts
from reelkeep.video.container import INDEXED_FORMATS, open_video
from reelkeep.video.decode import (
    LOST_FRAMES_TOLERATED,
    QuickDecoder,
    decode_frames,
    plan_runs,
    require_intact,
)
from reelkeep.video.index import FrameIndex, ShortcutError, frame_index, outline, with_times
from reelkeep.video.reader import reading, without_clock
from reelkeep.video.rendering import PLAIN, Rendering

# A long file is indexed in batches of this many sample times.
TIMES_AT_ONCE = 1024
MISSING_SECONDS = 2


@dataclass
class Flaws:
    """The damage found so far while streaming a file.

    `lost` holds the sample times whose frame could not be decoded, so that another stood in.
    `frozen` maps the start of each stretch without a new frame to the last sample time in it.
    """

    stated_seconds: float | None = None  # The header's duration, if the file holds less.
    lost: set[float] = field(default_factory=set)
    frozen: dict[float, float] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def note_frozen(self, index: FrameIndex, seconds: Floats) -> None:
        since, long = index.pauses(seconds)
        self.frozen.update(zip(since[long].tolist(), seconds[long].tolist(), strict=True))


def stream_frames(
    path: Path, seconds: Floats, rendering: Rendering = PLAIN, flaws: Flaws | None = None
) -> Iterator[Pixels]:
    """Yield the frame on screen at each of the ascending `seconds`, counted from the first frame.

    Ends early where the video does. The file stays open until the iterator ends or is closed.
    """
    seconds, flaws = np.asarray(seconds, np.float64), flaws or Flaws()
    if not (np.diff(seconds, prepend=0) >= 0).all():
        raise VideoError(path, "the times to read must ascend from 0 or later")
    with reading(path):
        if kind := without_clock(path):
            raise VideoError(path, f"{kind} has no clock; give a video file")
        with open_video(path) as video:
            flaws.doubts += doubts.about_streams(video)
            bits = 0 if rendering.levels else doubts.deep_bits(video)
        for number, picture in enumerate(_stream(path, seconds, rendering, flaws)):
            if bits and not number:
                flaws.doubts += doubts.about_levels([picture], bits)
            yield picture


def _stream(path: Path, seconds: Floats, rendering: Rendering, flaws: Flaws) -> Iterator[Pixels]:
    done = 0
    with suppress(ShortcutError):
        for picture in _stream_intact_file(path, seconds, rendering, flaws):
            yield picture
            done += 1
        return
    yield from _stream_any_file(path, seconds[done:], rendering, flaws)


def _stream_intact_file(
    path: Path, seconds: Floats, rendering: Rendering, flaws: Flaws
) -> Iterator[Pixels]:
    with open_video(path) as video:
        ends = outline(video)
        require_intact(video, ends)
        seconds = seconds[seconds < ends.duration_seconds]
        decoder = QuickDecoder(video, ends, rendering)
        for start in range(0, len(seconds), TIMES_AT_ONCE):
            times = seconds[start : start + TIMES_AT_ONCE]
            decoder.index = index = with_times(video, ends, times)
            flaws.note_frozen(index, times)
            for run in plan_runs(index, index.on_screen(times)):
                yield from decoder.pictures(run)


def _stream_any_file(
    path: Path, seconds: Floats, rendering: Rendering, flaws: Flaws
) -> Iterator[Pixels]:
    with open_video(path) as video:
        # Other formats only estimate their length.
        states_length, index = video.is_in(*INDEXED_FORMATS), frame_index(path, video)
    if index.cut_short or (states_length and index.missing_seconds > MISSING_SECONDS):
        flaws.stated_seconds = index.declared_seconds
    seconds = seconds[seconds < index.duration_seconds]
    numbers = index.on_screen(seconds)
    flaws.note_frozen(index, seconds)
    pictures = decode_frames(path, index, numbers, rendering)
    for time, number, decoded in zip(seconds.tolist(), numbers, pictures, strict=True):
        if decoded.reached < number - LOST_FRAMES_TOLERATED:
            return
        if abs(decoded.lag) > LOST_FRAMES_TOLERATED:
            flaws.lost.add(time)
        yield decoded.picture
