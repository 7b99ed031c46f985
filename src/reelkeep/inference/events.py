"""Turning the answers of a stream's windows into events: an action or an alert starts or ends."""

import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from reelkeep.core.arrays import Floats
from reelkeep.core.results import AlertRule, WatchEvent
from reelkeep.inference.alerts import RELEASE_WINDOWS, Alarms, Change, Evidence
from reelkeep.inference.predictor import Backend, Decision, Predictor, WindowPrediction
from reelkeep.inference.smoothing import OnlineSmoother
from reelkeep.model.reviewed import source_digest

REMEMBERED_WINDOWS = 32
NEAR = 0.6  # A window that reaches this share of an alert's threshold is a near miss.


class Notice(NamedTuple):
    """An event. A start has the features of its window, and the digest of what made them."""

    event: WatchEvent
    features: Floats | None = None
    source: str | None = None


def new_id() -> str:
    return uuid.uuid4().hex


def time_of_day(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class StreamEvents:
    """The events of one connection, whose frames lie `step` seconds apart.

    It began `since` seconds after the first frame that was watched. `nearly_raised` is told of
    near misses, which are no events.
    """

    def __init__(
        self,
        since: float,
        step: float,
        hold: int,
        camera: str | None,
        nearly_raised: Callable[[Notice], None],
    ) -> None:
        self._nearly_raised, self._near = nearly_raised, defaultdict[str, NearMiss](NearMiss)
        self._source: str | None = None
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
        onsets = predictor.backend.onsets.items()
        onset = {name: own.scores(window.features[None]).item() for name, own in onsets}
        evidence = {
            name: Evidence.of(rule.classes, end, predictor.names, answer.scores, onset.get(name, 0))
            for name, rule in rules.items()
        }
        self._source = source_digest(predictor.backend.specs)
        yield from self._of_alerts(self._alarms.add(rules, evidence))
        for name, own in evidence.items():
            raised = self._alarms.is_raised(name)
            if missed := self._near[name].add(rules[name], own, window.features, raised):
                peak, features = missed
                decision = Decision(peak.label, False, peak.score)
                event = self._event("start", peak.seconds, decision, new_id(), name)
                self._nearly_raised(Notice(event, features, self._source))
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
        event = self._event(kind, seconds, decision, self._ids[alert], alert)
        return Notice(event, features, self._source)

    def _event(
        self, kind: str, seconds: float, decision: Decision, own: str, alert: str | None
    ) -> WatchEvent:
        (label, unknown, score), at = decision, time_of_day(min(self._beginnings) + seconds)
        since = round(self._since + seconds, 3)
        return WatchEvent(kind, label, since, score, unknown, at, own, self._camera, alert)


class NearMiss:
    """Finds the best window of each stretch that comes near an alert, if none is raised soon."""

    def __init__(self) -> None:
        self._peak: tuple[Evidence, Floats] | None = None
        self._accounted_for = False

    def add(
        self, rule: AlertRule, window: Evidence, features: Floats, raised: bool
    ) -> tuple[Evidence, Floats] | None:
        closeness, peak = window.closeness(rule), self._peak
        if raised or (peak and window.seconds - peak[0].seconds >= RELEASE_WINDOWS * rule.window):
            self._peak, self._accounted_for = None, True
            return None if raised else peak
        if closeness < NEAR:
            self._accounted_for = False
        elif not self._accounted_for and not (peak and peak[0].closeness(rule) >= closeness):
            self._peak = window, features
        return None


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
