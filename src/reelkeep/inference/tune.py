"""Choosing each alert's threshold, window and hold for a budget of false alerts per hour."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import DataError, Option, Remedy, SettingsError
from reelkeep.core.evaluation import AlertEvaluation, AlertMetrics
from reelkeep.core.files import CLIP_DIGITS
from reelkeep.core.results import CAMERA_ALERTS, AlertRule
from reelkeep.core.text import listed
from reelkeep.data.clips import class_name
from reelkeep.data.sources import DataSet
from reelkeep.inference.evaluate_alerts import (
    Recording,
    Scored,
    Spill,
    hours_of,
    labelled_recordings,
    outcome,
    score_windows,
    summed_up,
    with_evidence,
)
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.inference.timeline import window_seconds
from reelkeep.inference.tune_onsets import OnsetFitting
from reelkeep.model.clip_features import find_features
from reelkeep.model.clip_records import known_label
from reelkeep.model.edit import with_clips_changed
from reelkeep.model.model import Model
from reelkeep.model.onset import with_detectors_corrected
from reelkeep.model.record import Tuning

log = logging.getLogger(__name__)

# From 0.018 to 0.998, in even steps of the odds' logarithm.
THRESHOLDS = (1 / (1 + np.exp(-np.arange(-4, 6.1, 0.25)))).round(4).tolist()
ONSET_THRESHOLDS = np.arange(0.1, 0.8, 0.005).round(3).tolist()
UNREACHABLE = 1.01
HOLD_STRIDES = 0, 1, 2, 4
# Two cores encode about a window a second, so a shorter stride would not be kept in a live stream.
STRIDE_SECONDS = 1.0
# A window as short as an alert's quickest class is tried too, if it is between these shares of the
# usual one.
SHORTEST_SHARE, DISTINCT_SHARE = 1 / 3, 0.8

Trial = tuple[AlertRule, AlertMetrics]


class Choice(NamedTuple):
    """An alert's best trial, the best without an onset detector, and all that were tried.

    If the best has a detector, `onsets` are the recordings' held-out scores by it.
    """

    best: Trial
    without_onset: AlertRule
    trials: list[Trial]
    onsets: list[Floats] | None = None


def tune(
    model: Model,
    data: DataSet,
    asked: Mapping[str, str | Iterable[str]],
    *,
    false_per_hour: float,
    window: float | None,
    split: str | None,
    camera: str | None,
    skip_bad: bool,
) -> tuple[Model, AlertEvaluation]:
    """Return the model with the chosen rules, and their figures on these recordings."""
    if not 0 <= false_per_hour < math.inf:
        raise SettingsError(f"False alerts per hour are a number from 0 up, not {false_per_hour}.")
    alerts = _checked(model, asked)
    windows = _windows(Predictor(ModelBackend(model)).for_camera(camera), alerts, window)
    splits = [split] if split else ["train", "val"]
    recordings, problems = labelled_recordings(model, data, splits, skip_bad)
    labels = {clip.label for each in recordings for clip in each.stretches}
    for name, classes in alerts.items():
        if labels.isdisjoint(classes):
            cause = f"it has no event of {listed(classes)}, which the alert {name!r} is to find."
            raise DataError(cause, input=data.source)
    _require_held_out(model, recordings, data)

    scored: dict[float, list[Scored]] = {each: [] for each in windows}
    spill = Spill()
    for recording in recordings:
        predictor = Predictor(ModelBackend(_without(model, recording))).for_camera(camera)
        for each, own in scored.items():
            own.append(score_windows(predictor, recording, each, _stride(each), spill))
    choices = {
        each: {
            name: _choice(model, name, classes, each, own, false_per_hour)
            for name, classes in alerts.items()
        }
        for each, own in scored.items()
    }
    # All alerts share one window, so that a camera's frames are encoded once.
    best = max(windows, key=lambda w: _merit([c.best for c in choices[w].values()], false_per_hour))
    chosen = choices[best]
    _require_useful(chosen, false_per_hour, hours_of(scored[best]))
    rules = {name: own.best[0] for name, own in chosen.items()}
    onsets = {name: own.onsets for name, own in chosen.items() if own.onsets}
    result = summed_up(rules, scored[best], onsets, problems, learned_from=0)
    curves = {name: _frontier(own.trials) for name, own in chosen.items()}
    result = replace(result, budget=false_per_hour, curves=curves)
    return _with_choices(model, chosen, scored[best]), result


def _with_choices(model: Model, chosen: Mapping[str, Choice], scored: Sequence[Scored]) -> Model:
    record, arrays = model.record, dict(model.onset_arrays)
    rules, tunings = dict(record.alerts), dict(record.tunings)
    firsts = (each.recording.stretches[0] for each in scored)
    hashes = tuple(full[:CLIP_DIGITS] for c in firsts for full in (c.file_hash, c.whole_hash))
    groups = {clip.group for each in scored for clip in each.recording.stretches if clip.group}
    for name, ((rule, _), plain, _, onsets) in chosen.items():
        fallback = plain.threshold, plain.hold
        rules[name] = rule
        tunings[name] = Tuning(
            len(record.examples),
            record.count_clips(rule.classes),
            hashes if onsets else (),
            fallback,
            groups=tuple(sorted(groups)) if onsets else (),
        )
        if onsets:
            arrays |= OnsetFitting(rule.classes, rule.window, scored).detector(model).arrays(name)
    return with_detectors_corrected(model.changed(tunings=tunings).with_alerts(rules, arrays))


def _checked(model: Model, asked: Mapping[str, str | Iterable[str]]) -> dict[str, tuple[str, ...]]:
    """Without any, the model's own alerts are tuned again."""
    record, alerts = model.record, {}
    for given, classes in asked.items():
        if not (name := class_name(given)) or name in CAMERA_ALERTS:
            raise SettingsError(f"An alert cannot be named {name!r}.", "Choose another name.")
        each = [classes] if isinstance(classes, str) else classes
        alerts[name] = tuple(dict.fromkeys(record.names[known_label(record, c)] for c in each))
        if not 0 < len(alerts[name]) < len(record.names):
            raise SettingsError(f"The alert {name!r} needs some of the classes, and not all.")
    if not (alerts := alerts or {name: rule.classes for name, rule in record.alerts.items()}):
        raise SettingsError(
            "The model has no alert yet.", Remedy("Name one with {}.", Option("alerts"))
        )
    return alerts


def _windows(
    predictor: Predictor[ModelBackend], alerts: Mapping[str, Sequence[str]], asked: float | None
) -> list[float]:
    record = predictor.backend.model.record
    if others := {name: rule for name, rule in record.alerts.items() if name not in alerts}:
        shared = next(iter(others.values())).window
        if asked not in (None, shared):
            raise SettingsError(
                f"A model's alerts share one window, and that of {listed(others)} is {shared:g} s.",
                "To change it, tune them all together.",
            )
        return [shared]
    usual = window_seconds(predictor, asked, None)
    wanted = (each for each in record.classes if any(each.name in own for own in alerts.values()))
    lengths = ([clip.seconds for clip in each.clips if clip.seconds] for each in wanted)
    quickest = min((median(own) for own in lengths if own), default=usual)
    if asked or quickest > DISTINCT_SHARE * usual:
        return [usual]
    return [round(max(quickest, SHORTEST_SHARE * usual), 2), usual]


def _stride(window: float) -> float:
    return min(STRIDE_SECONDS, window / 2)


def _require_held_out(model: Model, recordings: Sequence[Recording], data: DataSet) -> None:
    """Refuse, before the long work, recordings that cannot be taken out of the model."""
    learned = [each.learned(model.record) for each in recordings]
    remedy = "Tune on recordings that the model has not learned."
    if any(learned) and not model.is_additive:
        cause = f"the model has learned clips of it, which {model.record.method} cannot hold out."
        raise DataError(cause, remedy, input=data.source)
    for recording, own in zip(recordings, learned, strict=True):
        if len({label for label, _ in set(model.record.examples) - set(own)}) < 2:
            cause = "without its clips, the model would know fewer than two classes."
            raise DataError(cause, remedy, input=recording.path)
        find_features(model, own, [], remedy)


def _without(model: Model, recording: Recording) -> Model:
    if not (own := recording.learned(model.record)):
        return model
    return with_clips_changed(model, find_features(model, own, []), removed=own)


def _choice(
    model: Model,
    name: str,
    classes: tuple[str, ...],
    window: float,
    scored: Sequence[Scored],
    budget: float,
) -> Choice:
    """Try each threshold with each hold, and then the same with an onset detector."""
    evidence, stride = with_evidence(scored, classes, None), _stride(window)

    def tried(rule: AlertRule, setting: str, values: Iterable[float]) -> list[Trial]:
        rules = (replace(rule, **{setting: value}) for value in values)  # type: ignore[arg-type]
        return [(each, outcome(name, each, evidence).metrics) for each in rules]

    by_hold = [AlertRule(classes, math.inf, window, stride, n * stride) for n in HOLD_STRIDES]
    trials = [tried(rule, "threshold", THRESHOLDS) for rule in by_hold]
    best, fitting = _best(trials, budget), OnsetFitting(classes, window, scored)
    plain = Choice(best, best[0], [trial for own in trials for trial in own])
    if not (model.is_additive and fitting.is_possible):
        return plain

    onsets = fitting.held_out_scores(model, partial(_without, model))
    evidence = with_evidence(scored, classes, onsets)
    trials = [tried(rule, "onset", ONSET_THRESHOLDS) for rule in by_hold]
    # Beside the detector, the classes alone still raise the alert where they are very sure.
    trials.append(tried(_best(trials, budget)[0], "threshold", [*THRESHOLDS, UNREACHABLE]))
    best = _best(trials[-1:], budget)
    plain.trials.extend(trial for own in trials for trial in own)
    better = _merit([best], budget) > _merit([plain.best], budget)
    return plain._replace(best=best, onsets=onsets) if better else plain


def _merit(trials: Iterable[Trial], budget: float) -> tuple[float, ...]:
    """Keeping the budget comes first, then events found, few false alerts, and a short delay."""
    parts = [
        (-max(own.false_per_hour - budget, 0), own.found, -own.false, -(own.median_delay or 0))
        for _, own in trials
    ]
    return tuple(map(sum, zip(*parts, strict=True)))


def _best(by_hold: list[list[Trial]], budget: float) -> Trial:
    """Of thresholds that count alike, the middle one leaves the most room on other footage."""
    middles = []
    for trials in by_hold:
        merits = [_merit([trial], budget)[:-1] for trial in trials]
        alike = [trial for trial, merit in zip(trials, merits, strict=True) if merit == max(merits)]
        middles.append(alike[len(alike) // 2])
    return max(middles, key=lambda trial: _merit([trial], budget))


def _require_useful(chosen: Mapping[str, Choice], budget: float, hours: float) -> None:
    for name, ((_, metrics), *_) in chosen.items():
        if not metrics.found or metrics.false_per_hour > budget:
            raise DataError(
                f"No setting of the alert {name!r} finds an event with at most {budget:g} false "
                f"alerts an hour, in {60 * hours:.1f} minutes of recordings. Nothing was changed.",
                "Teach the model more clips of its classes, and of what it takes for them.",
                Remedy("Or allow more with {}.", Option("false_per_hour")),
            )


def _frontier(trials: Iterable[Trial]) -> tuple[tuple[float, int], ...]:
    """Return the most events that any setting finds, at each rate of false alerts that adds one."""
    points: list[tuple[float, int]] = []
    tried = {(own.false_per_hour, -own.found) for _, own in trials}
    for rate, fewer in sorted(tried):
        if not points or -fewer > points[-1][1]:
            points.append((rate, -fewer))
    return tuple(points)
