"""Watching a source: its windows are scored, and give events of labels and of alerts."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from reelkeep.core.errors import SettingsError
from reelkeep.core.results import AlertRule
from reelkeep.core.spec import FeatureSpec, Region
from reelkeep.encoders.views import rendering_for
from reelkeep.inference.events import Notice, StreamEvents
from reelkeep.inference.live_windows import (
    Connection,
    LiveWindow,
    WindowBuffer,
    WindowScorer,
    every_window,
)
from reelkeep.inference.monitoring import Monitor
from reelkeep.inference.new_camera import CameraCheck
from reelkeep.inference.predictor import Backend, Predictor, WindowPrediction
from reelkeep.inference.timeline import sample_times, stride_frames, window_seconds
from reelkeep.video.live import StreamReader, played
from reelkeep.video.live_source import LiveSource
from reelkeep.video.reader import Flaws, TimedFrame, stream_frames
from reelkeep.video.rendering import Rendering

log = logging.getLogger(__name__)

HOLD_WINDOWS = 0.25
# Teaching moves a model's usual window a little. Within this share, the stream is not reopened.
SAME_WINDOW = 0.2


@dataclass(frozen=True)
class Watching:
    """How a source is watched. Whatever is None follows the model."""

    window: float | None = None
    stride: float | None = None
    hold: float | None = None
    camera: str | None = None
    alerts: Collection[str] | None = None
    region: Region | None = None
    wait: bool = False
    # Is held while a window is encoded, and told whether something has just moved in it.
    turn: Callable[[bool], AbstractContextManager[object]] = field(default=nullcontext)


class Sampling(NamedTuple):
    """Frames lie `step` seconds apart, and windows `stride` frames."""

    specs: list[FeatureSpec]
    window: float
    step: float
    stride: int


class Watch:
    """Checks its arguments at once. Nothing is opened or loaded before `notices` is iterated.

    `latest` gives the predictor, which is another one once the model has changed.
    """

    def __init__(
        self, latest: Callable[[], Predictor[Backend]], source: LiveSource, how: Watching
    ) -> None:
        if how.hold is not None and not 0 <= how.hold < math.inf:
            raise SettingsError(f"The hold is a number of seconds from 0 up, not {how.hold}.")
        self._latest, self._source, self._how = latest, source, how
        self._offered = latest()
        self._sampling = self._sampling_for(self._offered)
        self._use(self._offered)
        self._outdated = False
        self._origin: float | None = None  # The time of day of the first frame.
        rule = self._alert_rule(self._predictor)
        if rule and how.window not in (None, rule.window):
            log.warning("The alerts were tuned for a window of %g s, not for this.", rule.window)

    def load(self) -> None:
        self._predictor.backend.load()

    def try_source(self) -> None:
        """Read one picture, or raise `VideoError`. A pipe is left alone, since it reads once."""
        if self._source.kind == "pipe":
            return
        stop = threading.Event()
        for frames in self._sources(Monitor(), stop):
            for _ in frames:
                stop.set()

    def notices(
        self, monitor: Monitor, stop: threading.Event | None
    ) -> Generator[Notice, None, None]:
        """Yield events until the source ends, or `stop` is set."""
        self.load()
        while True:
            parting = threading.Event()
            try:
                if self._source.kind == "file" and self._rules():
                    yield from self._of_every_window(monitor, stop or parting)
                else:
                    yield from self._of_newest_windows(monitor, stop or parting, parting)
            finally:
                parting.set()
            if not self._outdated:
                return
            self._outdated, self._sampling = False, self._sampling_for(self._offered)
            self._use(self._offered)

    def _of_every_window(self, monitor: Monitor, stop: threading.Event) -> Iterator[Notice]:
        """A file skips no window, so that its alerts are those of an evaluation on any machine."""
        frames, (specs, _, _, stride) = self._file_frames(stop), self._sampling
        windows = every_window(monitor.watching(frames), specs, stride)
        yield from self._of_connection(windows, Connection(time_of_day=time.time()), monitor)

    def _of_newest_windows(
        self, monitor: Monitor, stop: threading.Event, parting: threading.Event
    ) -> Iterator[Notice]:
        specs, window, step, stride = self._sampling
        buffer = WindowBuffer(map(monitor.watching, self._sources(monitor, parting)), specs, step)
        try:
            for connection in buffer.connections(stop):
                windows = buffer.windows(connection, stride, stop)
                yield from self._of_connection(windows, connection, monitor)
                if self._outdated:
                    return
                if not (connection.latest or stop.is_set()):
                    cause = "%s: it ended before one window of %g s was full."
                    log.warning(cause, self._source.shown, window)
        finally:
            parting.set()
            buffer.join()

    def _of_connection(
        self,
        windows: Iterable[LiveWindow],
        connection: Connection,
        monitor: Monitor,
    ) -> Iterator[Notice]:
        (_, seconds, step, stride), how = self._sampling, self._how
        hold = HOLD_WINDOWS * seconds if how.hold is None else how.hold
        scorer, last = WindowScorer(), -stride
        events: StreamEvents | None = None
        answer: WindowPrediction | None = None
        monitor.connected(True)
        for window in windows:
            if self._follow_model():
                scorer = WindowScorer()
            if self._outdated:
                break
            if events is None:
                began, frames = connection.time_of_day, max(round(hold / step), 1)
                self._origin = self._origin or began - connection.began
                since = began - self._origin
                events = StreamEvents(since, step, frames, how.camera, monitor.nearly_raised)
            if not (still := scorer.is_still(window)):
                with how.turn(window.moved >= window.start + len(window.frames) - stride):
                    window = connection.latest or window  # It may have had to wait.
                    output = scorer.score(self._predictor.backend, window)
                answer = self._camera.of_stream(output)
            assert answer
            connection.taken = window.start
            monitor.answered(answer.decision, time.monotonic() - window.arrived, still)
            monitor.not_encoded(max(window.start - last - stride, 0))
            if last >= 0 and window.start - last > len(window.frames):
                monitor.unseen()
            answer = answer._replace(window=answer.window._replace(start=window.start))
            arrived = time.time() - (time.monotonic() - window.arrived)
            yield from events.add(answer, self._predictor, self._rules(), arrived)
            last = window.start
        yield from events.end() if events else ()
        monitor.connected(False)

    def _sources(self, monitor: Monitor, stop: threading.Event) -> Iterable[Iterable[TimedFrame]]:
        """Return the frames of each connection. A file is one."""
        if self._source.kind == "file":
            return [self._file_frames(stop)]
        reader = StreamReader(self._source, self._sampling.step, self._rendering(), stop, monitor)
        return reader.connections(self._how.wait or self._origin is not None)

    def _file_frames(self, stop: threading.Event) -> Iterator[TimedFrame]:
        """These are the very frames that the file's timeline samples."""
        path, flaws = Path(self._source.address), Flaws()
        times, _ = sample_times(path, self._sampling.window, self._predictor.window_frames)
        for frame in played(stream_frames(path, times, self._rendering(), flaws), stop):
            while flaws.doubts:
                log.warning("%s: %s", path, flaws.doubts.pop())
            yield frame

    def _rendering(self) -> Rendering:
        usual = rendering_for(*self._sampling.specs)
        return usual._replace(region=self._how.region or usual.region)

    def _follow_model(self) -> bool:
        """Go on with the latest predictor if it reads the same windows. Say whether it is new."""
        if (latest := self._latest()) is self._offered:
            return False
        self._offered, now, then = latest, self._sampling_for(latest), self._sampling
        slack = 0 if self._alert_rule(latest) else SAME_WINDOW
        fits = now.specs == then.specs and abs(now.window - then.window) <= slack * then.window
        can_reopen = self._source.kind in ("url", "camera")
        needs_stride = self._alert_rule(latest) and now.stride != then.stride
        if fits and not (needs_stride and can_reopen):
            self._use(latest)
            return True
        if can_reopen:
            self._outdated = True
        else:
            cause = "%s cannot be reopened for the new model's windows, so it keeps the old model."
            log.warning(cause, self._source.shown)
        return False

    def _use(self, predictor: Predictor[Backend]) -> None:
        self._predictor, self._camera = predictor, CameraCheck(predictor, self._source.shown)

    def _rules(self) -> Mapping[str, AlertRule]:
        wanted, rules = self._how.alerts, self._predictor.backend.alerts
        return rules if wanted is None else {n: rule for n, rule in rules.items() if n in wanted}

    @staticmethod
    def _alert_rule(predictor: Predictor[Backend]) -> AlertRule | None:
        """Return any of the model's alerts, which all have one window and stride."""
        return next(iter(predictor.backend.alerts.values()), None)

    def _sampling_for(self, predictor: Predictor[Backend]) -> Sampling:
        window, stride, frames = self._how.window, self._how.stride, predictor.window_frames
        if (rule := self._alert_rule(predictor)) and window is None:
            window, stride = rule.window, rule.stride if stride is None else stride
        window = window_seconds(predictor, window, stride)
        step = window / frames
        if self._source.kind == "file":
            times, duration = sample_times(Path(self._source.address), window, frames)
            step = duration / len(times)
        specs = list(predictor.backend.specs)
        return Sampling(specs, window, step, stride_frames(predictor, stride, window, step))
