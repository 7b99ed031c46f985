"""What happens when in a recording."""

import logging
import math
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelkeep.core.errors import DataError, SettingsError, VideoError
from reelkeep.core.progress import Progress
from reelkeep.core.results import Segment, Timeline
from reelkeep.deploy.windows import Window, encoded_windows
from reelkeep.engine.familiarity import UNKNOWN, unit
from reelkeep.engine.scorer import Scorer
from reelkeep.features.encoding import LocalEncoding
from reelkeep.methods.scoring import BATCH
from reelkeep.video.reader import duration_seconds

log = logging.getLogger(__name__)

SHORTEST_WINDOW_SECONDS = 0.05
MOST_FRAMES = 10_000_000


class Verdict(NamedTuple):
    label: str
    unknown: bool
    score: float


def make_timeline(
    path: Path,
    scorer: Scorer,
    encoding: LocalEncoding,
    progress: Progress,
    *,
    window: float | None,
    stride: float | None,
    threshold: float | None,
) -> Timeline:
    """Frames are sampled at an even step, `frames` of them a window. A stride is whole steps."""
    window, frames = _window(window, scorer), encoding.spec.frames
    if stride is not None and not 0 < stride <= window:
        raise SettingsError(f"The stride must be above 0 and at most the window, {window:g} s.")
    duration = duration_seconds(path)
    if duration is None:
        raise VideoError(path, "a folder has no clock; give --timeline a video file")
    count = max(round(duration / window * frames), frames)
    if count > MOST_FRAMES:
        raise VideoError(path, f"that is over {MOST_FRAMES:,} frames; give a longer --window")
    step = duration / count
    if stride is None:  # A further window costs next to nothing, unless it is encoded anew.
        stride = window / 2 if encoding.spec.adapter or scorer.needs_frames else step
    steps = min(max(round(stride / step), 1), frames)

    windows = encoded_windows(path, (np.arange(count) + 0.5) * step, steps, encoding)
    segments, done = [], 0
    with progress.stage("Reading the recording", count) as advance:
        verdicts = islice(frame_verdicts(_judged(windows, scorer, threshold)), count)
        for (label, unknown), run in groupby(verdicts, lambda verdict: verdict[:2]):
            start, total = done, 0.0
            for verdict in run:
                done, total = done + 1, total + verdict.score
                advance()
            times = round(start * step, 3), round(done * step, 3)
            segments.append(Segment(*times, label, total / (done - start), unknown))
    if not done:
        raise VideoError(path, "none of its frames can be decoded")
    if done < count:
        log.warning("%s: cut short or damaged; using its first %.1f s", path, done * step)
    window, stride = round(frames * step, 3), round(steps * step, 3)
    return Timeline(str(path), round(duration, 3), window, stride, tuple(segments))


def frame_verdicts(windows: Iterable[tuple[Window, Verdict]]) -> Iterator[Verdict]:
    """Each frame takes the verdict of the window that it looks most like, of those that hold it.

    That keeps a window which straddles two actions from blurring the cut between them.
    """
    pending: dict[int, tuple[float, Verdict]] = {}
    for window, verdict in windows:
        for number in [number for number in pending if number < window.start]:
            yield pending.pop(number)[1]
        frames = unit(window.features)
        for number, likeness in enumerate(frames @ unit(frames.mean(0)), window.start):
            if number not in pending or likeness > pending[number][0]:
                pending[number] = likeness, verdict
    yield from (verdict for _, verdict in pending.values())


def _judged(
    windows: Iterator[Window], scorer: Scorer, threshold: float | None
) -> Iterator[tuple[Window, Verdict]]:
    while batch := list(islice(windows, 1 if scorer.needs_frames else BATCH)):
        features = np.stack([window.features for window in batch])
        scores = scorer.scores_of(features, lambda rows: np.array([batch[r].frames for r in rows]))
        familiar = scorer.familiarity.measure(features)
        for window, own, familiarity in zip(batch, scores, familiar, strict=True):
            if threshold is not None and familiarity < threshold:
                yield window, Verdict(UNKNOWN, True, scorer.familiarity.strangeness(familiarity))
            else:
                yield window, Verdict(scorer.names[own.argmax()], False, float(own.max()))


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
