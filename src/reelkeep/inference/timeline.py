"""What happens when in a recording: its windows are planned, labelled and joined into segments."""

import logging
import math
import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import DataError, Option, Remedy, SettingsError, VideoError
from reelkeep.core.results import Segment, Timeline
from reelkeep.core.text import counted
from reelkeep.data.clips import Clip
from reelkeep.data.reading import PathLike
from reelkeep.encoders.views import rendering_for
from reelkeep.inference.new_camera import CameraCheck
from reelkeep.inference.predictor import Backend, Predictor
from reelkeep.inference.smoothing import smoothed
from reelkeep.video.reader import Flaws, duration_seconds, stream_frames, without_clock

log = logging.getLogger(__name__)

SHORTEST_WINDOW_SECONDS = 0.05
MOST_FRAMES = 10_000_000


def make_timeline(
    predictor: Predictor[Backend], recording: PathLike, window: float | None, stride: float | None
) -> Timeline:
    """Label a recording. Frames are sampled evenly, and the stride is rounded to whole frames."""
    if not isinstance(recording, str | os.PathLike):
        raise DataError(f"A recording is a video file, not a {type(recording).__name__}.")
    path, frames, backend = Path(recording), predictor.window_frames, predictor.backend
    window = window_seconds(predictor, window, stride)
    seconds, duration = sample_times(path, window, frames)
    count, step, flaws = len(seconds), duration / len(seconds), Flaws()
    steps = stride_frames(predictor, stride, window, step)

    read = stream_frames(path, seconds, rendering_for(*backend.specs), flaws)
    segments, done = [], 0
    with backend.progress.stage("Reading the recording", count) as advance:

        def pictures() -> Iterator[Pixels]:
            for frame in read:
                advance()
                yield frame.picture

        outputs = backend.caching(Clip(path)).score_windows(pictures(), steps)
        windows = CameraCheck(predictor, str(path)).of_recording(outputs)
        timed = zip(seconds, smoothed(windows, predictor, step), strict=False)
        for answer, run in groupby(timed, lambda at: at[0] not in flaws.lost and at[1][:2]):
            start, total = done, 0.0
            for _, decision in run:
                done, total = done + 1, total + decision.score
            if answer:
                times = round(start * step, 3), round(done * step, 3)
                segments.append(Segment(*times, answer[0], total / (done - start), answer[1]))
    if not segments:
        raise VideoError(path, "none of the sampled frames can be decoded")
    for flaw in described_flaws(flaws, done * step, step, ends_early=done < count):
        log.warning("%s: %s", path, flaw)
    window, stride = round(frames * step, 3), round(steps * step, 3)
    return Timeline(str(path), round(duration, 3), window, stride, tuple(segments))


def window_seconds(
    predictor: Predictor[Backend], asked: float | None, stride: float | None
) -> float:
    """Return the length of a window, and refuse one or a stride that is out of range."""
    if asked is None:
        if not (usual := predictor.backend.window_seconds):
            raise DataError(
                "The model does not know how long its training clips were.",
                Remedy("Give {}, in seconds: about the length of one of them.", Option("window")),
            )
        asked = max(usual, SHORTEST_WINDOW_SECONDS)
    if not SHORTEST_WINDOW_SECONDS <= asked < math.inf:
        raise SettingsError(
            f"The window must be at least {SHORTEST_WINDOW_SECONDS} s, not {asked}."
        )
    if stride is not None and not 0 < stride <= asked:
        raise SettingsError(f"The stride must be above 0 and at most the window, {asked:g} s.")
    return asked


def stride_frames(
    predictor: Predictor[Backend], asked: float | None, window: float, step: float
) -> int:
    """Round a stride to whole frames, which lie `step` seconds apart."""
    if asked is None:
        asked = step if predictor.backend.reuses_frames else window / 2
    return min(max(round(asked / step), 1), predictor.window_frames)


def sample_times(path: Path, window: float, frames: int) -> tuple[Floats, float]:
    """Return the times at which a recording is sampled evenly, and its duration."""
    duration = duration_seconds(path)
    if duration is None:
        raise VideoError(path, f"{without_clock(path)} has no clock; give a video file")
    count = max(round(duration / window * frames), frames)
    if count > MOST_FRAMES:
        raise VideoError(
            path,
            f"that is over {MOST_FRAMES:,} frames.",
            Remedy("Give a longer {}.", Option("window")),
        )
    return (np.arange(count) + 0.5) * (duration / count), duration


def described_flaws(flaws: Flaws, read: float, step: float, ends_early: bool) -> Iterator[str]:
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
