"""What happens when in a recording."""

import logging
import math
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from reelkeep.core.errors import DataError, SettingsError, VideoError
from reelkeep.core.results import Segment, Timeline
from reelkeep.core.text import counted
from reelkeep.engine.predict import Scorer
from reelkeep.engine.rejection import UNKNOWN
from reelkeep.features.source import FeatureSource
from reelkeep.features.views import rendering_for
from reelkeep.methods.scoring import BATCH
from reelkeep.timeline.decoding import decoded
from reelkeep.timeline.habits import habits_of
from reelkeep.timeline.verdicts import Judged, Verdict, voted
from reelkeep.timeline.windows import Window, encoded_windows
from reelkeep.video.reader import duration_seconds, without_clock
from reelkeep.video.stream import Flaws, stream_frames

log = logging.getLogger(__name__)

SHORTEST_WINDOW_SECONDS = 0.05
MOST_FRAMES = 10_000_000


def make_timeline(
    path: Path,
    scorer: Scorer,
    source: FeatureSource,
    *,
    window: float | None,
    stride: float | None,
    threshold: float | None,
) -> Timeline:
    """Label a recording. Frames are sampled evenly, and the stride is rounded to whole frames."""
    encodings = source.local_encodings()
    window, frames = _window(window, scorer), source.spec.frames
    if stride is not None and not 0 < stride <= window:
        raise SettingsError(f"The stride must be above 0 and at most the window, {window:g} s.")
    duration = duration_seconds(path)
    if duration is None:
        raise VideoError(path, f"{without_clock(path)} has no clock; give --timeline a video file")
    count = max(round(duration / window * frames), frames)
    if count > MOST_FRAMES:
        raise VideoError(path, f"that is over {MOST_FRAMES:,} frames; give a longer --window")
    step = duration / count
    if stride is None:  # A further window costs next to nothing, unless it is encoded anew.
        reuses = all(spec.per_frame for spec in source.encoders) and not scorer.needs_frames
        stride = step if reuses else window / 2
    steps = min(max(round(stride / step), 1), frames)

    seconds, flaws = (np.arange(count) + 0.5) * step, Flaws()
    pictures = stream_frames(path, seconds, rendering_for(*source.encoders), flaws)
    windows = judged(encoded_windows(pictures, encodings, steps), scorer, threshold)
    segments, done = [], 0
    with source.progress.stage("Reading the recording", count) as advance:
        verdicts = smoothed(windows, scorer, frames, step)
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


def smoothed(
    windows: Iterator[Judged], scorer: Scorer, frames: int, step: float
) -> Iterator[Verdict]:
    """Yield a verdict for each frame. A window has `frames` of them, `step` seconds apart."""
    if habits := habits_of(scorer.record, scorer.names):
        return decoded(windows, scorer.names, habits.log_transitions(step), frames)
    return voted(windows, frames)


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


def judged(windows: Iterator[Window], scorer: Scorer, threshold: float | None) -> Iterator[Judged]:
    while batch := list(islice(windows, 1 if scorer.needs_frames else BATCH)):
        features = np.stack([window.features for window in batch])
        scores = scorer.scores_of(features, lambda rows: np.array([batch[r].frames for r in rows]))
        familiar = scorer.familiarity.measure(features)
        for window, own, familiarity in zip(batch, scores, familiar, strict=True):
            if threshold is not None and familiarity < threshold:
                verdict = Verdict(UNKNOWN, True, scorer.familiarity.strangeness(familiarity))
            else:
                verdict = Verdict(scorer.names[own.argmax()], False, float(own.max()))
            yield Judged(window, verdict, own)


def _window(asked: float | None, scorer: Scorer) -> float:
    if asked is None:
        if not (median := scorer.record.median_seconds):
            raise DataError(
                "The model does not know how long its training clips were. Give --window, in "
                "seconds: about the length of one of them."
            )
        return max(median, SHORTEST_WINDOW_SECONDS)
    if not SHORTEST_WINDOW_SECONDS <= asked < math.inf:
        raise SettingsError(
            f"The window must be at least {SHORTEST_WINDOW_SECONDS} s, not {asked}."
        )
    return asked
