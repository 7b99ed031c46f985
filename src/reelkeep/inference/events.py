"""Turning the answers of a stream's windows into events: an action or an alert starts or ends."""

import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from reelkeep.core.arrays import Floats
from reelkeep.core.results import AlertRule, WatchEvent
from reelkeep.inference.alerts import Alarms, Change
from reelkeep.inference.predictor import Backend, Decision, Predictor, WindowPrediction
from reelkeep.inference.smoothing import OnlineSmoother

REMEMBERED_WINDOWS = 32


class Notice(NamedTuple):
    """An event, and for a start the features of the window that it was seen in."""

    event: WatchEvent
    features: Floats | None = None


def new_id() -> str:
    return uuid.uuid4().hex


def time_of_day(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class StreamEvents:
    """The events of one connection, whose frames lie `step` seconds apart.

    It began `since` seconds after the first frame that was watched.
    """

    def __init__(self, since: float, step: float, hold: int, camera: str | None) -> None:
        self._since, self._step, self._camera = since, step, camera
        # When the first frame came, going by each recent window. A camera's clock drifts.
        self._beginnings: deque[float] = deque(maxlen=REMEMBERED_WINDOWS)
        self._smoother, self._labels = OnlineSmoother(step), LabelEvents(hold)
        self._alarms = Alarms()
        self._ids: dict[str | None, str] = {}  # Of what is open, by alert. The label's is None.
        self._features: dict[float, Floats] = {}  # Of recent windows, by their first second.
        self._last: int | None = None

    def add(
        self,
        answer: WindowPrediction,
        predictor: Predictor[Backend],
        rules: Mapping[str, AlertRule],
        arrived: float,
    ) -> Iterator[Notice]:
        """Alerts come at once. A label waits for the smoothing, and is then dated back.

        The window's last frame `arrived` at that many seconds since 1970.
        """
        window, length = answer.window, predictor.window_frames
        self._features[window.start * self._step] = window.features
        if len(self._features) > REMEMBERED_WINDOWS:
            del self._features[min(self._features)]
        end = (window.start + length) * self._step
        self._beginnings.append(arrived - end + self._step / 2)
        yield from self._of_alerts(self._alarms.add(rules, end, predictor.names, answer.scores))
        # Where windows were skipped, this one's answer stands in.
        covered = 0 if self._last is None else self._last + length
        for start in *range(covered, window.start, length), window.start:
            stand_in = answer._replace(window=window._replace(start=start))
            yield from self._of_labels(self._labels.add(self._smoother.add(stand_in, predictor)))
        self._last = window.start

    def end(self) -> Iterator[Notice]:
        yield from self._of_alerts(self._alarms.end())
        yield from self._of_labels([*self._labels.add(self._smoother.end()), *self._labels.end()])

    def _of_alerts(self, changes: Iterable[tuple[str, Change]]) -> Iterator[Notice]:
        for name, (kind, seconds, label, score) in changes:
            yield self._notice(kind, seconds, Decision(label, False, score), name)

    def _of_labels(self, boundaries: Iterable["Boundary"]) -> Iterator[Notice]:
        for kind, frame, decision in boundaries:
            yield self._notice(kind, frame * self._step, decision, None)

    def _notice(self, kind: str, seconds: float, decision: Decision, alert: str | None) -> Notice:
        features = None
        if kind == "start":
            self._ids[alert] = new_id()
            features = self._features[min(self._features, key=lambda at: abs(at - seconds))]
        (label, unknown, score), at = decision, time_of_day(min(self._beginnings) + seconds)
        since = round(self._since + seconds, 3)
        own = self._ids[alert], self._camera, alert
        return Notice(WatchEvent(kind, label, since, score, unknown, at, *own), features)


class Boundary(NamedTuple):
    """An event starts or ends at the start of `frame`. The decision has its mean score so far."""

    kind: Literal["start", "end"]
    frame: int
    decision: Decision


class LabelEvents:
    """An event starts once its label has held for `hold` frames in a row.

    It ends once the label has been absent for as long, or with the decisions. Both are dated back.
    """

    def __init__(self, hold: int) -> None:
        self._hold, self._frames = hold, 0
        self._event: _Run | None = None
        self._rival: _Run | None = None

    def add(self, decisions: Iterable[Decision]) -> Iterator[Boundary]:
        """Take the decisions of the next frames."""
        for decision in decisions:
            number, self._frames = self._frames, self._frames + 1
            if self._event and decision[:2] == self._event.decision[:2]:
                self._event.add(number, decision)
                self._rival = None
                continue
            if not (self._rival and decision[:2] == self._rival.decision[:2]):
                self._rival = _Run(decision, number)
            self._rival.add(number, decision)
            if self._event and self._rival.end - self._event.end >= self._hold:
                yield from self.end()
            if self._rival.frames >= self._hold:
                self._event, self._rival = self._rival, None
                yield self._event.boundary("start")

    def end(self) -> Iterator[Boundary]:
        event, self._event = self._event, None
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
