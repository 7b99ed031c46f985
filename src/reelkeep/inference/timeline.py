"""What happens when in a recording."""

import logging
import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import DataError, VideoError
from reelkeep.core.progress import Progress
from reelkeep.core.results import Segment, Timeline
from reelkeep.core.text import counted
from reelkeep.data.reading import PathLike
from reelkeep.encoders.views import rendering_for
from reelkeep.inference.judge import Judge
from reelkeep.inference.smoothing import Judged, Verdict, decoded, voted
from reelkeep.video.reader import duration_seconds, without_clock
from reelkeep.video.stream import Flaws, stream_frames

log = logging.getLogger(__name__)

MOST_FRAMES = 10_000_000


def sample_times(path: Path, window: float, frames: int) -> tuple[Floats, float]:
    """Return the times at which a recording is sampled evenly, and its duration."""
    duration = duration_seconds(path)
    if duration is None:
        raise VideoError(path, f"{without_clock(path)} has no clock; give a video file")
    count = max(round(duration / window * frames), frames)
    if count > MOST_FRAMES:
        raise VideoError(path, f"that is over {MOST_FRAMES:,} frames; give a longer --window")
    return (np.arange(count) + 0.5) * (duration / count), duration


def make_timeline(
    recording: PathLike,
    judge: Judge,
    window: float | None,
    stride: float | None,
    progress: Progress,
) -> Timeline:
    """Label a recording. Frames are sampled evenly, and the stride is rounded to whole frames."""
    if not isinstance(recording, str | os.PathLike):
        raise DataError(f"A recording is a video file, not a {type(recording).__name__}.")
    path, window, frames = Path(recording), judge.window_seconds(window, stride), judge.frames
    seconds, duration = sample_times(path, window, frames)
    count, step, flaws = len(seconds), duration / len(seconds), Flaws()
    steps = judge.stride_frames(stride, window, step)

    pictures = stream_frames(path, seconds, rendering_for(*judge.specs), flaws)
    segments, done = [], 0
    with progress.stage("Reading the recording", count) as advance:
        verdicts = smoothed(judge.windows(pictures, steps), judge, step)
        timed = zip(seconds, verdicts, strict=False)
        for answer, run in groupby(timed, lambda at: at[0] not in flaws.lost and at[1][:2]):
            start, total = done, 0.0
            for _, verdict in run:
                done, total = done + 1, total + verdict.score
                advance()
            if answer:
                times = round(start * step, 3), round(done * step, 3)
                segments.append(Segment(*times, answer[0], total / (done - start), answer[1]))
    if not segments:
        raise VideoError(path, "none of the sampled frames can be decoded")
    for flaw in _described(flaws, done * step, step, ends_early=done < count):
        log.warning("%s: %s", path, flaw)
    window, stride = round(frames * step, 3), round(steps * step, 3)
    return Timeline(str(path), round(duration, 3), window, stride, tuple(segments))


def smoothed(windows: Iterable[Judged], judge: Judge, step: float) -> Iterator[Verdict]:
    """Yield a verdict for each frame. Frames lie `step` seconds apart."""
    if judge.habits:
        return decoded(windows, judge.names, judge.habits.log_transitions(step), judge.frames)
    return voted(windows, judge.frames)


def _described(flaws: Flaws, read: float, step: float, ends_early: bool) -> Iterator[str]:
    yield from flaws.doubts
    if flaws.stated_seconds:
        yield (
            f"cut short or damaged; {read:.1f} s of its {flaws.stated_seconds:.1f} s can be read. "
            "If the rest is missing from the middle, later times are early"
        )
    elif ends_early:
        yield f"cut short or damaged; using its first {read:.1f} s"
    if flaws.lost:
        lost, first = len(flaws.lost) * step, min(flaws.lost) - step / 2
        yield f"damaged; {lost:.1f} s cannot be decoded and get no label, from {first:.1f} s on"
    if flaws.frozen:
        start, end = max(flaws.frozen.items(), key=lambda pause: pause[1] - pause[0])
        yield (
            f"paused or damaged in {counted(len(flaws.frozen), 'place')}, longest from "
            f"{start:.1f} to {end:.1f} s; the last frame before is labelled there"
        )
