"""Watching a source: its windows are scored and smoothed as a timeline's are, and give events."""

import logging
import math
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from reelkeep.core.errors import SettingsError
from reelkeep.core.results import WatchEvent
from reelkeep.data.reading import PathLike
from reelkeep.encoders.views import rendering_for
from reelkeep.inference.live_windows import LiveWindow, WindowBuffer
from reelkeep.inference.monitoring import Monitor, monitoring
from reelkeep.inference.new_camera import CameraCheck
from reelkeep.inference.predictor import Backend, Decision, Predictor, WindowPrediction
from reelkeep.inference.smoothing import smoothed_online
from reelkeep.inference.timeline import sample_times, stride_frames, window_seconds
from reelkeep.inference.windows import fitted_frame
from reelkeep.video.live import LiveSource, StreamReader, played
from reelkeep.video.reader import TimedFrame, stream_frames

log = logging.getLogger(__name__)

HOLD_WINDOWS = 0.25


class Watch:
    """Checks its arguments at once. Nothing is opened or loaded before `events` is iterated."""

    def __init__(
        self,
        predictor: Predictor[Backend],
        source: PathLike | int,
        window: float | None,
        stride: float | None,
        hold: float | None,
    ) -> None:
        self._predictor, self._source = predictor, LiveSource.of(source)
        self._camera, frames = CameraCheck(predictor, self._source.shown), predictor.window_frames
        self._window = window = window_seconds(predictor, window, stride)
        if hold is not None and not 0 <= hold < math.inf:
            raise SettingsError(f"The hold is a number of seconds from 0 up, not {hold}.")
        self._step = window / frames
        if self._source.kind == "file":
            self._times, duration = sample_times(Path(self._source.address), window, frames)
            self._step = duration / len(self._times)
        self._stride = stride_frames(predictor, stride, window, self._step)
        self._hold = max(round((HOLD_WINDOWS * window if hold is None else hold) / self._step), 1)

    def events(
        self, wait: bool, metrics: str | int | None, stop: threading.Event | None
    ) -> Generator[WatchEvent, None, None]:
        predictor, step, parting = self._predictor, self._step, threading.Event()
        stop = stop or parting
        with monitoring(metrics) as monitor:
            predictor.backend.load()
            fit = partial(fitted_frame, specs=predictor.backend.specs)
            sources = self._connections(wait, parting, monitor)
            buffer = WindowBuffer(sources, fit, predictor.window_frames, step)
            try:
                for connection in buffer.connections(stop):
                    monitor.connected(True)
                    windows = buffer.windows(connection, self._stride, stop)
                    decisions = smoothed_online(self._predicted(windows, monitor), predictor, step)
                    for kind, frame, decision in event_boundaries(decisions, self._hold):
                        label, unknown, score = decision
                        seconds = connection.began + frame * step
                        moment = datetime.fromtimestamp(buffer.began + seconds, UTC)
                        at = moment.isoformat(timespec="milliseconds")
                        yield WatchEvent(kind, label, round(seconds, 3), score, unknown, at)
                    monitor.connected(False)
                    if not (connection.latest or stop.is_set()):
                        log.warning(
                            "%s: it ended before one window of %g s was full.",
                            *(self._source.shown, self._window),
                        )
            finally:
                parting.set()
                buffer.join()

    def _connections(
        self, wait: bool, stop: threading.Event, monitor: Monitor
    ) -> Iterable[Iterable[TimedFrame]]:
        """A file is one connection, which gives the very frames that its timeline samples."""
        source, rendering = self._source, rendering_for(*self._predictor.backend.specs)
        if source.kind == "file":
            return [played(stream_frames(Path(source.address), self._times, rendering), stop)]
        hooks = monitor.not_decoded, monitor.reconnecting
        return StreamReader(source, self._step, rendering, stop, *hooks).connections(wait)

    def _predicted(
        self, windows: Iterable[LiveWindow], monitor: Monitor
    ) -> Iterator[WindowPrediction]:
        """Where windows were skipped or nothing moved, a neighbour's answer stands in."""
        length, encoded, last = self._predictor.window_frames, None, -self._stride
        for start, frames, moved, arrived in windows:
            still = encoded is not None and moved <= encoded.window.start
            if encoded is None or not still:
                encoded = self._camera.of_stream(
                    self._predictor.backend.score_window(start, frames)
                )
            monitor.answered(encoded.decision, time.monotonic() - arrived, still)
            monitor.not_encoded(max(start - last - self._stride, 0))
            for at in *range(last + length if last >= 0 else 0, start, length), start:
                yield encoded._replace(window=encoded.window._replace(start=at))
            last = start


class Boundary(NamedTuple):
    """An event starts or ends at the start of `frame`. The decision has its mean score so far."""

    kind: Literal["start", "end"]
    frame: int
    decision: Decision


def event_boundaries(decisions: Iterable[Decision], hold: int) -> Iterator[Boundary]:
    """An event starts once its label has held for `hold` frames in a row.

    It ends once the label has been absent for as long, or with the decisions. Both are dated back.
    """
    event: _Run | None = None
    rival: _Run | None = None
    for number, decision in enumerate(decisions):
        if event and decision[:2] == event.decision[:2]:
            event.add(number, decision)
            rival = None
            continue
        if not (rival and decision[:2] == rival.decision[:2]):
            rival = _Run(decision, number)
        rival.add(number, decision)
        if event and rival.end - event.end >= hold:
            yield event.boundary("end")
            event = None
        if rival.frames >= hold:
            event, rival = rival, None
            yield event.boundary("start")
    if event:
        yield event.boundary("end")


@dataclass
class _Run:
    decision: Decision
    start: int
    end: int = 0
    frames: int = 0
    total: float = 0

    def add(self, number: int, decision: Decision) -> None:
        self.end, self.frames, self.total = number + 1, self.frames + 1, self.total + decision.score

    def boundary(self, kind: Literal["start", "end"]) -> Boundary:
        mean = self.decision._replace(score=self.total / self.frames)
        return Boundary(kind, self.start if kind == "start" else self.end, mean)
