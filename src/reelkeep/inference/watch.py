"""Watching a source: its windows are scored and smoothed as a timeline's are, and give events."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import SettingsError
from reelkeep.core.results import WatchEvent
from reelkeep.data.reading import PathLike
from reelkeep.encoders.views import rendering_for
from reelkeep.inference.judge import Judge
from reelkeep.inference.live_windows import Feed, Latest, StreamReader
from reelkeep.inference.monitoring import Monitor, monitoring
from reelkeep.inference.smoothing import Judged, Verdict
from reelkeep.inference.timeline import sample_times, smoothed
from reelkeep.inference.windows import fitted_frame
from reelkeep.video.live_source import Source
from reelkeep.video.rendering import Rendering
from reelkeep.video.stream import stream_frames

log = logging.getLogger(__name__)

LAG_WINDOWS = 0.75  # A frame's verdict is given once this much of the stream has followed it.
PAST_WINDOWS = 6


def promptly_smoothed(windows: Iterable[Judged], judge: Judge, step: float) -> Iterator[Verdict]:
    """Make the timeline of the recent past after each window, and give the frames that are due.

    The windows must cover every frame from the first on.
    """
    recent: deque[Judged] = deque()
    length, given, waiting = judge.frames, 0, list[Verdict]()
    for judged in windows:
        recent.append(judged)
        while recent[0].window.start < judged.window.start - PAST_WINDOWS * length:
            recent.popleft()
        waiting = list(smoothed(recent, judge, step))[given - recent[0].window.start :]
        while len(waiting) > round(LAG_WINDOWS * length):
            given += 1
            yield waiting.pop(0)
    yield from waiting


class Change(NamedTuple):
    """An event starts or ends at the start of `frame`. The verdict has its mean score so far."""

    kind: Literal["start", "end"]
    frame: int
    verdict: Verdict


@dataclass
class _Run:
    verdict: Verdict
    start: int
    end: int = 0
    frames: int = 0
    total: float = 0

    def add(self, number: int, verdict: Verdict) -> None:
        self.end, self.frames, self.total = number + 1, self.frames + 1, self.total + verdict.score

    def change(self, kind: Literal["start", "end"]) -> Change:
        mean = self.verdict._replace(score=self.total / self.frames)
        return Change(kind, self.start if kind == "start" else self.end, mean)


def changes(verdicts: Iterable[Verdict], hold: int) -> Iterator[Change]:
    """An event starts once its label has held for `hold` frames in a row.

    It ends once the label has been absent for as long, or with the verdicts. Both are dated back.
    """
    event: _Run | None = None
    rival: _Run | None = None
    for number, verdict in enumerate(verdicts):
        if event and verdict[:2] == event.verdict[:2]:
            event.add(number, verdict)
            rival = None
            continue
        if not (rival and verdict[:2] == rival.verdict[:2]):
            rival = _Run(verdict, number)
        rival.add(number, verdict)
        if event and rival.end - event.end >= hold:
            yield event.change("end")
            event = None
        if rival.frames >= hold:
            event, rival = rival, None
            yield event.change("start")
    if event:
        yield event.change("end")


HOLD_WINDOWS = 0.25


class Watch:
    """Checks its arguments at once. Nothing is opened or loaded before `events` is iterated."""

    def __init__(
        self,
        judge: Judge,
        source: PathLike | int,
        window: float | None,
        stride: float | None,
        hold: float | None,
    ) -> None:
        self._judge, self._source = judge, Source.of(source)
        self._window = window = judge.window_seconds(window, stride)
        if hold is not None and not 0 <= hold < math.inf:
            raise SettingsError(f"The hold is a number of seconds from 0 up, not {hold}.")
        self._step = window / judge.frames
        if self._source.kind == "file":
            self._times, duration = sample_times(Path(self._source.address), window, judge.frames)
            self._step = duration / len(self._times)
        self._stride = judge.stride_frames(stride, window, self._step)
        self._hold = max(round((HOLD_WINDOWS * window if hold is None else hold) / self._step), 1)

    def events(
        self, wait: bool, metrics: str | int | None, stop: threading.Event | None
    ) -> Generator[WatchEvent, None, None]:
        judge, step, parting = self._judge, self._step, threading.Event()
        stop = stop or parting
        with monitoring(metrics) as monitor:
            judge.load()
            rendering = rendering_for(*judge.specs)
            connections: Iterable[Iterable[Pixels]] = (
                [self._played(rendering, parting)]
                if self._source.kind == "file"
                else StreamReader(self._source, step, rendering, parting, monitor).connections(wait)
            )
            feed = Feed(connections, lambda p: fitted_frame(p, judge.specs), judge.frames, step)
            try:
                for stretch in feed.stretches(stop):
                    monitor.connected(True)
                    windows = self._judged(feed.windows(stretch, self._stride, stop), monitor)
                    verdicts = promptly_smoothed(windows, judge, step)
                    for kind, frame, (label, unknown, score) in changes(verdicts, self._hold):
                        seconds = stretch.began + frame * step
                        moment = datetime.fromtimestamp(feed.began + seconds, UTC)
                        at = moment.isoformat(timespec="milliseconds")
                        yield WatchEvent(kind, label, round(seconds, 3), score, unknown, at)
                    monitor.connected(False)
                    if not (stretch.latest or stop.is_set()):
                        log.warning(
                            "%s: it ended before one window of %g s was full.",
                            *(self._source.shown, self._window),
                        )
            finally:
                parting.set()
                feed.join()

    def _played(self, rendering: Rendering, stop: threading.Event) -> Iterator[Pixels]:
        """Yield the very frames that the file's timeline samples, each when it is on screen."""
        pictures = stream_frames(Path(self._source.address), self._times, rendering)
        began = time.monotonic()
        for seconds, picture in zip(self._times, pictures, strict=False):
            if stop.wait(began + seconds - time.monotonic()):
                return
            yield picture

    def _judged(self, windows: Iterable[Latest], monitor: Monitor) -> Iterator[Judged]:
        """Where windows were skipped or nothing moved, a neighbour's answer stands in."""
        length, encoded, last = self._judge.frames, None, -self._stride
        for start, frames, moved, arrived in windows:
            still = encoded is not None and moved <= encoded.window.start
            if encoded is None or not still:
                encoded = self._judge.one(start, frames)
            monitor.answered(encoded.verdict, time.monotonic() - arrived, still)
            monitor.not_encoded(max(start - last - self._stride, 0))
            for at in *range(last + length if last >= 0 else 0, start, length), start:
                yield encoded._replace(window=encoded.window._replace(start=at))
            last = start
