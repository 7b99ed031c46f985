"""Fitting an alert's onset detector on the windows of labelled recordings."""

from collections.abc import Callable, Sequence

import numpy as np

from reelkeep.core.arrays import Floats, Ints, uniform_frames
from reelkeep.inference.evaluate_alerts import Recording, Scored
from reelkeep.model.model import Model
from reelkeep.model.onset import OnsetDetector

# With fewer events, or recordings that have one, a detector would win only by chance.
FEWEST_EVENTS, FEWEST_RECORDINGS = 5, 3
# A window shows an onset once the event has filled this share of it, until it fills all.
ONSET_SHARE = 1 / 3
# A detector is fitted on at most this many onsets, other windows that score highest as the alert's
# classes, and other windows from all over the recordings.
MOST_ONSETS, CONFUSING, ORDINARY = 500, 500, 2000


class OnsetFitting:
    """The windows that teach one alert's detector."""

    def __init__(self, classes: Sequence[str], window: float, scored: Sequence[Scored]) -> None:
        self._scored = scored
        events = [each.events(classes, window) for each in scored]
        self.is_possible = (
            sum(map(len, events)) >= FEWEST_EVENTS and sum(map(bool, events)) >= FEWEST_RECORDINGS
        )
        targets = [_targets(s.ends, own, window) for s, own in zip(scored, events, strict=True)]
        self._targets = np.concatenate(targets)
        self._owners = np.repeat(np.arange(len(scored)), list(map(len, targets)))
        self._rows = np.concatenate([np.arange(len(each)) for each in targets])
        self._class_scores = np.array([e.score for s in scored for e in s.evidence(classes)])

    def detector(self, model: Model, without: int = -1) -> OnsetDetector:
        """Fit on all recordings but the one of that number."""
        usable = self._owners != without
        onsets, others = (np.flatnonzero(usable & (self._targets == kind)) for kind in (1, 0))
        confusing = others[np.argsort(-self._class_scores[others], kind="stable")[:CONFUSING]]
        ordinary = _at_most(np.setdiff1d(others, confusing), ORDINARY)
        chosen = np.sort(np.concatenate([_at_most(onsets, MOST_ONSETS), confusing, ordinary]))
        windows = [
            each.features[self._rows[chosen[self._owners[chosen] == number]]]
            for number, each in enumerate(self._scored)
        ]
        return OnsetDetector.fitted(model, np.concatenate(windows), self._targets[chosen])

    def held_out_scores(self, model: Model, without: Callable[[Recording], Model]) -> list[Floats]:
        """Score each recording by a detector, and a model, that have seen nothing of it."""
        scores = []
        with model.source.progress.stage("Fitting an onset detector", len(self._scored)) as advance:
            for number, each in enumerate(self._scored):
                scores.append(self.detector(without(each.recording), number).scores(each.features))
                advance()
        return scores


def _targets(ends: Sequence[float], events: Sequence[tuple[float, float]], window: float) -> Floats:
    """Return 1 for a window that shows an onset, 0 for one that shows no event, and else NaN."""
    times, targets = np.array(ends), np.zeros(len(ends))
    for start, end in events:
        targets[(start < times) & (times <= end + window)] = np.nan
    for start, _ in events:
        targets[(start + ONSET_SHARE * window <= times) & (times <= start + window)] = 1
    return targets


def _at_most(rows: Ints, count: int) -> Ints:
    return rows[uniform_frames(len(rows), count)] if len(rows) > count else rows
