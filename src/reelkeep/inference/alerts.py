"""The online rule that raises and ends alerts. Tuning, evaluating and watching all run this."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from reelkeep.core.arrays import Floats
from reelkeep.core.results import AlertRule

# An alert ends once its score has been below the threshold for this many windows' length.
RELEASE_WINDOWS = 2
# An onset detector sees only the beginning, so its alert lasts while the classes have this score.
LASTING_SCORE = 0.5


class Change(NamedTuple):
    """An alert starts or ends at the end of a window. `score` is the mean of those that passed."""

    kind: Literal["start", "end"]
    seconds: float
    label: str
    score: float


class Evidence(NamedTuple):
    """A window that ends at `seconds`: an alert's scores in it, and its best class there."""

    seconds: float
    score: float
    label: str
    onset: float = 0

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        seconds: float,
        names: Sequence[str],
        scores: Floats,
        onset: float = 0,
    ) -> "Evidence":
        """The classes' probabilities are added. Whether the window is unknown plays no part."""
        own = [(float(scores[n]), name) for n, name in enumerate(names) if name in classes]
        return cls(seconds, sum(score for score, _ in own), max(own, default=(0, ""))[1], onset)

    def counts(self, rule: AlertRule, raised: bool) -> bool:
        if rule.onset is None:
            return self.score >= rule.threshold
        least = min(rule.threshold, LASTING_SCORE) if raised else rule.threshold
        return self.score >= least or self.onset >= rule.onset

    def closeness(self, rule: AlertRule) -> float:
        """Return the share of its thresholds that the window reaches."""
        return max(self.score / rule.threshold, self.onset / rule.onset if rule.onset else 0)


class Alarm:
    """The state of one alert on one stream."""

    def __init__(self) -> None:
        self._raised: str | None = None  # The label that it was raised with.
        self._since: float | None = None
        self._last, self._total, self._windows = 0.0, 0.0, 0

    @property
    def is_raised(self) -> bool:
        return self._raised is not None

    def add(self, rule: AlertRule, window: Evidence) -> Change | None:
        if not window.counts(rule, self.is_raised):
            self._since = None
            over = window.seconds - self._last >= RELEASE_WINDOWS * rule.window
            return self.end() if over else None
        if self._since is None:
            self._since = window.seconds
            if self._raised is None:
                self._total, self._windows = 0, 0
        self._last, self._windows = window.seconds, self._windows + 1
        self._total += max(window.score, min(window.onset, 1))
        # A stride is rounded to whole frames, so the hold is met to within half of one.
        if self._raised is not None or window.seconds - self._since < rule.hold - rule.stride / 2:
            return None
        self._raised = window.label
        return Change("start", window.seconds, window.label, self._total / self._windows)

    def end(self) -> Change | None:
        """End the alert, if it is raised, at the last window that passed."""
        if (label := self._raised) is None:
            return None
        self._raised = None
        return Change("end", self._last, label, self._total / self._windows)


class Alarms:
    """All alerts of one stream. The rules may change between windows, as the model does."""

    def __init__(self) -> None:
        self._alarms: dict[str, Alarm] = {}

    def add(
        self, rules: Mapping[str, AlertRule], evidence: Mapping[str, Evidence]
    ) -> Iterator[tuple[str, Change]]:
        yield from self.end(but=rules)
        for name, rule in rules.items():
            if change := self._alarms.setdefault(name, Alarm()).add(rule, evidence[name]):
                yield name, change

    def is_raised(self, name: str) -> bool:
        return self._alarms[name].is_raised

    def end(self, but: Mapping[str, AlertRule] = {}) -> Iterator[tuple[str, Change]]:
        for name in [name for name in self._alarms if name not in but]:
            if change := self._alarms.pop(name).end():
                yield name, change
