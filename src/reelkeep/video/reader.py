"""Reading frames by time: one iterator, under clips, their ranges and whole recordings."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import SettingsError, VideoError
from reelkeep.video import doubts
from reelkeep.video.container import (
    INDEXED_FORMATS,
    Video,
    check_count,
    check_sample_size,
    open_video,
)
from reelkeep.video.decode import (
    LOST_FRAMES_TOLERATED,
    QuickDecoder,
    decode_frames,
    gather_for_each,
    gather_frames,
    plan_runs,
    require_intact,
    usable_threads,
)
from reelkeep.video.frame_folder import read_folder
from reelkeep.video.index import FrameIndex, ShortcutError, frame_index, outline, with_times
from reelkeep.video.pictures import is_paged, read_pages
from reelkeep.video.rendering import PLAIN, Rendering, Sample, fitted

log = logging.getLogger(__name__)

# A long file is indexed in batches of this many sample times.
TIMES_AT_ONCE = 1024
MISSING_SECONDS = 2

Schedule = Callable[[float], Floats]
"""A function from a file's duration to the ascending times at which to read it."""


class TimedFrame(NamedTuple):
    """The picture that is on screen at a time, counted from the first frame of a file or a stream.

    Where a frame does not decode, another stands in, which lies `lag` frames before it. If nothing
    decodes from some earlier time on, `readable_seconds` is that time.
    """

    seconds: float
    picture: Pixels
    lag: int = 0
    readable_seconds: float | None = None


@dataclass
class Flaws:
    """What has been found wrong with a file so far.

    `lost` holds the sample times whose frame could not be decoded, so that another stood in.
    `frozen` maps the start of each stretch without a new frame to the last sample time in it.
    """

    stated_seconds: float | None = None  # The header's duration, if the file holds less.
    lost: set[float] = field(default_factory=set)
    frozen: dict[float, float] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def read_frames(
    path: str | os.PathLike[str],
    count: int = 8,
    *,
    start_seconds: float | None = None,
    end_seconds: float | None = None,
) -> Pixels:
    """Read evenly spaced frames of a video file or frame folder, as a player shows them.

    Frame i is the one on screen at (i + 0.5) / count of the clip's duration. A damaged file that
    can be read in part gives frames from that part, and logs a warning. So does a clip that may
    not be what it seems, such as a file with two video streams.

    Args:
        path: A video file, or a folder of pictures.
        count: The number of frames to return.
        start_seconds: The start of the clip, counted from the file's first frame.
        end_seconds: The end of the clip, on the same clock. The default is the end of the file.

    Returns:
        RGB frames as uint8, of shape (count, height, width, 3).

    Raises:
        SettingsError: `count` is not a whole number of at least 1.
        VideoError: The input cannot be read, the frames would be too many or too large, or the time
            range is empty, starts after the video ends, or is given for a folder.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise SettingsError(f"count must be a whole number of at least 1, not {count!r}.")
    check_count(Path(path), count)
    sample = sample_clip(
        Path(path), centres(count), start_seconds, end_seconds, threads=usable_threads()
    )
    for cause in filter(None, [sample.damage, *sample.doubts]):
        log.warning("%s: %s", path, cause)
    return np.stack(sample.frames)


def centres(count: int) -> Floats:
    """Return the midpoints of `count` equal segments of a clip, as fractions from 0 to 1."""
    return (np.arange(count) + 0.5) / count


def sample_clip(
    path: Path,
    positions: Floats,
    start_seconds: float | None,
    end_seconds: float | None,
    rendering: Rendering = PLAIN,
    *,
    threads: int = 1,
) -> Sample:
    """Read the frames at ascending `positions` (0 to 1) of a clip."""
    with reading(path):
        if kind := without_clock(path):
            if start_seconds is not None or end_seconds is not None:
                raise VideoError(path, f"{kind} has no clock, so it takes no time range")
            return (read_folder if path.is_dir() else read_pages)(path, positions, rendering)
        start, end = checked_range(path, start_seconds, end_seconds)
        with open_video(path) as video:
            return _sample(FrameReader(video, rendering, Flaws()), positions, start, end, threads)


def sample_together(
    path: Path,
    positions: Sequence[Floats],
    start_seconds: float | None,
    end_seconds: float | None,
    renderings: Sequence[Rendering],
) -> list[Sample]:
    """Give what `sample_clip` does for each array of positions, but decode an intact file once."""
    with reading(path), suppress(ShortcutError):
        if positions[1:] and not without_clock(path):
            start, end = checked_range(path, start_seconds, end_seconds)
            with open_video(path) as video:
                return _sample_intact(video, positions, start, end, renderings)
    pairs = zip(positions, renderings, strict=True)
    return [sample_clip(path, own, start_seconds, end_seconds, shown) for own, shown in pairs]


def stream_frames(
    path: Path, seconds: Floats, rendering: Rendering = PLAIN, flaws: Flaws | None = None
) -> Iterator[TimedFrame]:
    """Yield the frame at each of the ascending `seconds` of a recording of any length.

    Ends early where the video does. The file stays open until the iterator ends or is closed.
    """
    seconds, flaws = np.asarray(seconds, np.float64), flaws or Flaws()
    if not (np.diff(seconds, prepend=0) >= 0).all():
        raise VideoError(path, "the times to read must ascend from 0 or later")
    with reading(path):
        if kind := without_clock(path):
            raise VideoError(path, f"{kind} has no clock; give a video file")
        with open_video(path) as video:
            reader = FrameReader(video, rendering, flaws)
            for number, frame in enumerate(reader.frames(lambda end: seconds[seconds < end])):
                if frame.readable_seconds is not None:
                    return
                if reader.deep_bits and not (number or rendering.levels):
                    flaws.doubts += doubts.about_levels([frame.picture], reader.deep_bits)
                yield frame


class FrameReader:
    """Turns a file that is open and still unread into timed frames, and notes its `flaws`."""

    index: FrameIndex  # The one by which the latest frame was found.

    def __init__(self, video: Video, rendering: Rendering, flaws: Flaws) -> None:
        self.video, self.rendering, self.flaws = video, rendering, flaws
        self.deep_bits = doubts.deep_bits(video)
        self._seems_intact = True
        flaws.doubts += doubts.about_streams(video)

    def frames(self, schedule: Schedule, threads: int | None = None) -> Iterator[TimedFrame]:
        """Decode quickly while the file seems intact, and from then on carefully.

        With `threads`, the quick decoder works on that many, and gives all the frames or none.
        Otherwise each frame is decoded when it is asked for.
        """
        done = 0
        if self._seems_intact:
            with suppress(ShortcutError):
                for frame in self._quickly(schedule, threads):
                    yield frame
                    done += 1
                return
            self._seems_intact = False
        yield from self._carefully(schedule, done)

    def _quickly(self, schedule: Schedule, threads: int | None) -> Iterator[TimedFrame]:
        video, ends = self.video, outline(self.video)
        require_intact(video, ends)
        seconds = schedule(ends.duration_seconds)
        if threads:
            self.index = index = with_times(video, ends, seconds)
            held = gather_frames(video, index, index.on_screen(seconds), self.rendering, threads)
            yield from map(TimedFrame, seconds.tolist(), held)
            return
        decoder = QuickDecoder(video, ends, self.rendering)
        for start in range(0, len(seconds), TIMES_AT_ONCE):
            times = seconds[start : start + TIMES_AT_ONCE]
            self.index = decoder.index = with_times(video, ends, times)
            self._note_frozen(times)
            runs = plan_runs(self.index, self.index.on_screen(times))
            pictures = (picture for run in runs for picture in decoder.pictures(run))
            for time, picture in zip(times.tolist(), pictures, strict=True):
                yield TimedFrame(time, picture)

    def _carefully(self, schedule: Schedule, done: int) -> Iterator[TimedFrame]:
        self.index = index = frame_index(self.video.path)
        states_length = self.video.is_in(*INDEXED_FORMATS)  # Other formats only estimate theirs.
        if index.cut_short or (states_length and index.missing_seconds > MISSING_SECONDS):
            self.flaws.stated_seconds = index.declared_seconds
        seconds = schedule(index.duration_seconds)[done:]
        numbers = index.on_screen(seconds)
        self._note_frozen(seconds)
        decoded = decode_frames(self.video.path, index, numbers, self.rendering)
        for time, number, own in zip(seconds.tolist(), numbers, decoded, strict=True):
            readable = None
            if own.reached < number - LOST_FRAMES_TOLERATED:
                readable = float(index.seconds[own.reached + 1])
            elif abs(own.lag) > LOST_FRAMES_TOLERATED:
                self.flaws.lost.add(time)
            yield TimedFrame(time, own.picture, own.lag, readable)

    def _note_frozen(self, seconds: Floats) -> None:
        since, long = self.index.pauses(seconds)
        self.flaws.frozen.update(zip(since[long].tolist(), seconds[long].tolist(), strict=True))


def duration_seconds(path: Path) -> float | None:
    """Return the time from the first frame's start to the last one's end, if there is a clock."""
    with reading(path):
        if without_clock(path):
            return None
        with suppress(ShortcutError), open_video(path) as video:
            return outline(video).duration_seconds
        return frame_index(path).duration_seconds


def without_clock(path: Path) -> str | None:
    """Name the kind of clip, if its frames have no times."""
    return "a frame folder" if path.is_dir() else "an animated picture" if is_paged(path) else None


def checked_range(path: Path, start: float | None, end: float | None) -> tuple[float, float]:
    start, end = start or 0.0, math.inf if end is None else end
    if not 0 <= start < end:
        raise VideoError(path, f"the time range {start:g} to {end:g} s is empty or negative")
    return start, end


def range_length(path: Path, start: float, end: float, usable: float) -> float:
    if start >= usable:
        raise VideoError(path, f"the range starts at {start:g} s; the video ends at {usable:g} s")
    return min(end, usable) - start


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn errors from FFmpeg and the file system into `VideoError`."""
    try:
        yield
    except av.FFmpegError as error:
        raise VideoError(path, f"cannot be decoded ({error.strerror})") from None
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: OSError) -> VideoError:
    return VideoError(path, (error.strerror or str(error)).lower())


def _sample(
    reader: FrameReader, positions: Floats, start: float, end: float, threads: int
) -> Sample:
    """If a file's end does not decode, the frames are spread again over the part that does."""
    path, rendering = reader.video.path, reader.rendering
    _check_size(reader.video, positions, rendering)
    readable: float | None = None

    def usable(duration: float) -> float:
        return duration if readable is None else readable

    def schedule(duration: float) -> Floats:
        return start + positions * range_length(path, start, end, usable(duration))

    while (frames := list(reader.frames(schedule, threads)))[-1].readable_seconds is not None:
        readable = frames[-1].readable_seconds
    index, pictures = reader.index, [frame.picture for frame in frames]
    last, damage, found = usable(index.duration_seconds), None, list[str]()
    if (index.cut_short or readable is not None) and end > last:
        damage = f"cut short or damaged; using its first {last:.1f} s"
    elif max(frame.lag for frame in frames) > LOST_FRAMES_TOLERATED:
        damage = "damaged; earlier frames stand in for some that cannot be decoded"
    else:
        found += doubts.about_times(index, schedule(last), end)
    found += reader.flaws.doubts
    if not rendering.levels:
        found += doubts.about_levels(pictures, reader.deep_bits)
    return Sample(pictures, damage, range_length(path, start, end, last), tuple(found))


def _sample_intact(
    video: Video,
    positions: Sequence[Floats],
    start: float,
    end: float,
    renderings: Sequence[Rendering],
) -> list[Sample]:
    for own, rendering in zip(positions, renderings, strict=True):
        _check_size(video, own, rendering)
    of_streams, deep_bits = doubts.about_streams(video), doubts.deep_bits(video)
    require_intact(video, ends := outline(video))
    length = range_length(video.path, start, end, ends.duration_seconds)
    seconds = [start + own * length for own in positions]
    index = with_times(video, ends, np.sort(np.concatenate(seconds)))
    gathered = gather_for_each(video, index, list(map(index.on_screen, seconds)), renderings)
    samples = []
    for times, pictures, rendering in zip(seconds, gathered, renderings, strict=True):
        found = [*doubts.about_times(index, times, end), *of_streams]
        found += [] if rendering.levels else doubts.about_levels(pictures, deep_bits)
        samples.append(Sample(pictures, None, length, tuple(found)))
    return samples


def _check_size(video: Video, positions: Floats, rendering: Rendering) -> None:
    codec = video.stream.codec_context
    size = fitted(video.shown_width(codec.width), codec.height, rendering.side)
    check_sample_size(video.path, len(positions), *size)
