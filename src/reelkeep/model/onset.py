"""An alert's onset detector: a linear score of how much a window looks like an event's beginning.

A classifier knows trimmed clips, so it is sure of an action only once that fills the window, and it
has never seen the moments between actions. The detector is fitted on windows themselves.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reelkeep.core.arrays import Arrays, Floats, in_chunks
from reelkeep.core.errors import Command, Remedy
from reelkeep.core.files import digest
from reelkeep.core.results import AlertRule
from reelkeep.core.spec import FeatureShape, split_streams
from reelkeep.data.feature_set import Rows
from reelkeep.encoders.cache import group_tag
from reelkeep.model.folder import Erasure
from reelkeep.model.gist import Gist, cosine_basis, summarise, unit_vectors
from reelkeep.model.model import Model
from reelkeep.model.record import Example

log = logging.getLogger(__name__)

RIDGE = 0.1  # Beside windows of length 1.
MARGIN = 0.4  # A reviewed window is to lie this share of the threshold away from it.
MOST_REVIEWED = 1000  # The latest reviewed windows correct a detector.


@dataclass(frozen=True)
class OnsetDetector:
    """Its arrays are (blocks, width), like gist's summaries. It scores from about 0 to about 1.

    `correction` is what reviewed windows have added to the tuned `weights`.
    """

    shape: FeatureShape
    centre: Floats
    weights: Floats
    bias: float
    correction: Floats

    @classmethod
    def fitted(cls, model: Model, windows: Floats, targets: Floats) -> Self:
        """Fit by ridge regression in the model's whitened space. A target is 1 for an onset."""
        shape, bias = model.classifier.shape, float(targets.mean())
        centre = (summaries := _summaries(windows, shape)).mean(0)
        weights = _ridge(model, _directions(summaries - centre, shape), targets - bias)
        return cls(shape, centre, weights, bias, np.zeros_like(weights))

    @classmethod
    def from_arrays(cls, shape: FeatureShape, arrays: Arrays, alert: str) -> Self:
        own = (arrays[_key(alert, part)] for part in ("centre", "weights", "bias", "correction"))
        centre, weights, bias, correction = own
        return cls(shape, centre, weights, bias.item(), correction)

    def arrays(self, alert: str) -> Arrays:
        own = {"centre": self.centre, "weights": self.weights, "correction": self.correction}
        return {_key(alert, k): v for k, v in (own | {"bias": np.array([self.bias])}).items()}

    def scores(self, windows: Rows) -> Floats:
        weights = (self.weights + self.correction).astype(float)
        scores = np.full(len(windows), self.bias)
        for rows in filter(len, in_chunks(np.arange(len(windows)))):
            scores[rows] += (self._directions(windows[rows]) * weights).sum((1, 2))
        return scores

    def corrected(self, model: Model, rule: AlertRule) -> Self:
        """Change the tuned weights as little as gets the model's reviewed windows right."""
        tuned = replace(self, correction=np.zeros_like(self.weights))
        kept = (e for e in model.record.examples if e.clip.features_key in model.kept)
        reviewed = sorted((e for e in kept if e.clip.window), key=lambda e: e.clip.name or "")
        if not (reviewed := reviewed[-MOST_REVIEWED:]):
            return tuned
        stored = model.kept.read([clip.features_key for _, clip in reviewed])
        windows = np.array([views[0] for views in stored], np.float32)
        assert rule.onset
        scores, events = tuned.scores(windows), [label in rule.classes for label, _ in reviewed]
        above, below = (1 + MARGIN) * rule.onset, (1 - MARGIN) * rule.onset
        errors = np.where(events, scores.clip(min=above), scores.clip(max=below)) - scores
        return replace(self, correction=_ridge(model, self._directions(windows), errors))

    def _directions(self, windows: Floats) -> Floats:
        return _directions(_summaries(windows, self.shape) - self.centre, self.shape)


def _summaries(windows: Floats, shape: FeatureShape) -> Floats:
    streams = map(unit_vectors, split_streams(windows.astype(np.float32), shape))
    own = [summarise(each, cosine_basis(each.shape[1]).astype(np.float32)) for each in streams]
    return np.concatenate(own, -1)


def _by_stream(summaries: Floats, shape: FeatureShape) -> list[Floats]:
    return np.split(summaries, np.cumsum([each.width for each in shape.streams])[:-1], -1)


def _directions(deviations: Floats, shape: FeatureShape) -> Floats:
    """Scale each stream's part of each window to length 1."""
    streams = _by_stream(deviations, shape)
    own = [unit_vectors(each.reshape(len(each), -1)).reshape(each.shape) for each in streams]
    return np.concatenate(own, -1)


def _ridge(model: Model, directions: Floats, targets: Floats) -> Floats:
    """Solve in the dual, since there are far fewer windows than dimensions."""
    assert isinstance(model.classifier, Gist)
    whitenings, whitened = model.classifier.whitenings(), []
    for stream, whitening in zip(
        _by_stream(directions, model.classifier.shape), whitenings, strict=True
    ):
        own = (stream.reshape(-1, len(whitening)) @ whitening).reshape(len(stream), -1)
        scale = max(float(np.square(own).sum(1).mean()), 1e-12) * len(whitenings)
        whitened.append((own, scale))
    kernel = sum(own @ own.T / scale for own, scale in whitened) + RIDGE * np.eye(len(targets))
    shares = np.linalg.solve(kernel, targets).astype(np.float32)
    weights = [
        (shares @ own).reshape(-1, len(whitening)) @ whitening / scale
        for (own, scale), whitening in zip(whitened, whitenings, strict=True)
    ]
    return np.concatenate(weights, -1)


def _key(alert: str, part: str) -> str:
    return f"{digest(alert)}.{part}"


def detectors(
    rules: Mapping[str, AlertRule], shape: FeatureShape, arrays: Arrays
) -> dict[str, OnsetDetector]:
    """Return those of the alerts that have one."""
    having = (name for name, rule in rules.items() if rule.onset is not None)
    return {name: OnsetDetector.from_arrays(shape, arrays, name) for name in having}


def with_detectors_corrected(model: Model) -> Model:
    """Follow a change of the model's reviewed windows."""
    return _with_each_detector(model, lambda own, rule: own.corrected(model, rule))


def with_corrections_fixed(model: Model) -> Model:
    """Make the corrections part of the weights, before the reviewed windows' features go."""

    def fixed(own: OnsetDetector, _: AlertRule) -> OnsetDetector:
        weights = own.weights + own.correction
        return replace(own, weights=weights, correction=np.zeros_like(weights))

    return _with_each_detector(model, fixed)


def _with_each_detector(
    model: Model, change: Callable[[OnsetDetector, AlertRule], OnsetDetector]
) -> Model:
    rules, arrays = model.record.alerts, dict(model.onset_arrays)
    for name, own in detectors(rules, model.classifier.shape, arrays).items():
        arrays |= change(own, rules[name]).arrays(name)
    return model.with_alerts(rules, arrays)


def without_forgotten_detectors(before: Model, after: Model, erasure: Erasure | None) -> Model:
    """A detector holds a trace of each recording that it was fitted on, so it goes with the first.

    A recording is forgotten with its last clip, or if the erasure names it or its group. None
    stands for a correction of single clips, which forgets none. A detector goes with a class of its
    alert too. The alert then has its best rule without one.
    """

    def recordings(examples: Iterable[Example]) -> set[str]:
        return {clip.place.recording for _, clip in examples if clip.place}

    touched = recordings(set(before.record.examples) - set(after.record.examples))
    emptied = touched - recordings(after.record.examples)
    gone = set() if erasure is None else {*erasure.clips, *erasure.tags, *emptied}
    rules, tunings = dict(after.record.alerts), dict(after.record.tunings)
    for name, rule in after.record.alerts.items():
        if rule.onset is None:
            continue
        tuning, lost_class = tunings[name], rule.classes != before.record.alerts[name].classes
        if lost_class or gone.intersection([*tuning.recordings, *map(group_tag, tuning.groups)]):
            threshold, hold = tuning.without_onset
            rules[name] = replace(rule, threshold=threshold, hold=hold, onset=None)
            tunings[name] = replace(tuning, recordings=(), groups=(), lost_onset=True)
            cause = "The alert %r has lost its onset detector, and may find less. %s"
            log.warning(cause, name, Remedy("Run {} again.", Command("tune")))
        elif touched.intersection(tuning.recordings):
            cause = "The onset detector of %r stays as their recordings have shaped it. %s"
            log.warning(cause, name, Remedy("{} fits it again.", Command("tune")))
    return after.changed(tunings=tunings).with_alerts(rules, after.onset_arrays)
