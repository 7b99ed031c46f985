"""Score alerts on labelled recordings: events found, false alerts per hour, and the delay."""

import logging
import math
import os
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.errors import Command, DataError, ModelError, Remedy, UnusableClipsError
from reelkeep.core.evaluation import AlertEvaluation, AlertMetrics, MissedEvent, RaisedAlert
from reelkeep.core.files import CLIP_DIGITS
from reelkeep.core.results import AlertRule, Problem
from reelkeep.core.spans import Spans
from reelkeep.core.text import counted
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.feature_set import ComputedRows, Rows
from reelkeep.data.gaps import span
from reelkeep.data.sources import DataSet
from reelkeep.inference.alerts import Alarm, Evidence
from reelkeep.inference.evaluate_timelines import stretch_fault
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.inference.recorded_windows import RecordedWindows
from reelkeep.model.clip_records import labels_for_testing
from reelkeep.model.model import Model
from reelkeep.model.record import Example, Record

log = logging.getLogger(__name__)

# An alert that stays on for longer than this outside its events is a false one too.
LONGEST_OVERRUN_SECONDS = 30
TAIL = 0.025  # The share that a 95% interval leaves out on each side.


class Recording(NamedTuple):
    """A recording, and all its labelled stretches, which are identified."""

    path: Path
    stretches: list[Clip]

    def learned(self, record: Record) -> list[Example]:
        """Return the model's clips that come from this recording, or are the whole of it."""
        own = self.stretches[0]
        hashes = {key[:CLIP_DIGITS] for c in self.stretches for key in (c.hash, c.whole_hash)}
        return [
            each
            for each in record.examples
            if each.clip.short_hash in hashes
            or (each.clip.place and each.clip.place.recording == own.file_hash[:CLIP_DIGITS])
        ]


class Scored(NamedTuple):
    """The windows of a recording, of which `seconds` could be read."""

    recording: Recording
    seconds: float
    names: list[str]
    ends: list[float]
    scores: list[Floats]
    features: Rows

    def evidence(self, classes: Sequence[str], onsets: Floats | None = None) -> list[Evidence]:
        own = [0] * len(self.ends) if onsets is None else onsets.tolist()
        windows = zip(self.ends, self.scores, own, strict=True)
        return [Evidence.of(classes, end, self.names, row, onset) for end, row, onset in windows]

    def events(self, classes: Sequence[str], window: float) -> list[tuple[float, float]]:
        """Stretches of the classes are one event if less than a window lies between them."""
        own = (span(c, self.seconds) for c in self.recording.stretches if c.label in classes)
        joined = Spans((start, end + window) for start, end in own)
        return [(start, end - window) for start, end in joined.edges.tolist()]


class Spill:
    """Windows' features in a file without a name, since a day's take gigabytes."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, features: Floats) -> int:
        """Return their place."""
        place = self._file.seek(0, os.SEEK_END)
        np.save(self._file, features)
        return place

    def read(self, places: Ints) -> Floats:
        def at(place: int) -> Floats:
            self._file.seek(place)
            features: Floats = np.load(self._file)
            return features

        return np.array(list(map(at, places.tolist())))


class Outcome(NamedTuple):
    metrics: AlertMetrics
    raised: list[RaisedAlert]
    missed: list[MissedEvent]


def evaluate_alerts(
    predictor: Predictor[ModelBackend], data: DataSet, split: str, skip_bad: bool
) -> AlertEvaluation:
    """Run the model's alerts as `watch` would."""
    model, rules = predictor.backend.model, predictor.backend.alerts
    if not rules:
        raise ModelError("The model has no alert.", Remedy("Add one with {}.", Command("tune")))
    recordings, problems = labelled_recordings(model, data, [split], skip_bad)
    if seen := sum(bool(each.learned(model.record)) for each in recordings):
        log.warning(
            "The model has learned clips of %s of these, so the figures are too good. %s",
            counted(seen, "recording"),
            Remedy("{} holds each recording out.", Command("tune")),
        )
    rule = next(iter(rules.values()))
    spill = Spill()
    scored = [score_windows(predictor, r, rule.window, rule.stride, spill) for r in recordings]
    onsets = {
        name: [detector.scores(each.features) for each in scored]
        for name, detector in predictor.backend.onsets.items()
    }
    return summed_up(rules, scored, onsets, problems, learned_from=seen)


def labelled_recordings(
    model: Model, data: DataSet, splits: Sequence[str], skip_bad: bool
) -> tuple[list[Recording], list[Problem]]:
    """Return the recordings that have a stretch in one of the splits, or in none."""
    data = labels_for_testing(model.record, data)
    if not isinstance(data, ClipSet):
        raise DataError("alerts need the recordings, not their features.", input=data.source)
    wanted = {clip.path.resolve() for clip in data.clips if clip.split in ("", *splits)}
    if not wanted:
        present = " and ".join(sorted(set(data.splits)))
        raise DataError(f"no {splits[0]} clips, only {present}.", input=data.source)
    data = data.select([n for n, clip in enumerate(data.clips) if clip.path.resolve() in wanted])
    identified = model.source.identify(data)
    assert isinstance(identified, ClipSet)
    by_content, problems, spoilt = defaultdict(list), [], set()
    for clip in identified.clips:
        by_content[clip.file_hash].append(clip)
        if cause := stretch_fault(clip):
            problems.append(clip.problem(cause))
            spoilt.add(clip.path)  # Without one of its labels, a right alert could count as false.
    if problems and not skip_bad:
        raise UnusableClipsError(problems)
    for problem in problems:
        log.warning("Skipped the recording of %s", problem)
    found = [Recording(own[0].path, own) for own in by_content.values()]
    if not (found := [each for each in found if each.path not in spoilt]):
        raise DataError("it has no usable recording.", input=data.source)
    return found, problems


def score_windows(
    predictor: Predictor[ModelBackend],
    recording: Recording,
    window: float,
    stride: float,
    spill: Spill,
) -> Scored:
    """Score the very windows that `watch` takes from a file."""
    backend, scores, places = predictor.backend, {}, {}
    windows = RecordedWindows(predictor, recording.stretches, window, stride)
    for encoded, own, _ in backend.score_encoded(windows):
        scores[encoded.start], places[encoded.start] = own, spill.add(encoded.features)
    ends, sources, flaws = windows.listing
    for flaw in flaws:
        log.warning("%s: %s", recording.path, flaw)
    rows = np.array([places[start] for start in sources], int)
    features = ComputedRows(spill.read, backend.model.classifier.shape[:2], rows)
    by_window = [scores[start] for start in sources]
    return Scored(recording, max(ends, default=0), backend.names, ends, by_window, features)


def summed_up(
    rules: Mapping[str, AlertRule],
    scored: Sequence[Scored],
    onsets: Mapping[str, Sequence[Floats]],
    problems: Sequence[Problem],
    learned_from: int,
) -> AlertEvaluation:
    """`onsets` has each recording's onset scores, for the alerts that have a detector."""
    outcomes = {
        name: outcome(name, rule, with_evidence(scored, rule.classes, onsets.get(name)))
        for name, rule in rules.items()
    }
    return AlertEvaluation(
        alerts={name: each.metrics for name, each in outcomes.items()},
        rules=dict(rules),
        recordings=len(scored),
        hours=hours_of(scored),
        raised=tuple(alert for each in outcomes.values() for alert in each.raised),
        missed=tuple(event for each in outcomes.values() for event in each.missed),
        learned_from=learned_from,
        problems=tuple(problems),
    )


def with_evidence(
    scored: Sequence[Scored], classes: Sequence[str], onsets: Sequence[Floats] | None
) -> list[tuple[Scored, list[Evidence]]]:
    return [(s, s.evidence(classes, onsets[n] if onsets else None)) for n, s in enumerate(scored)]


def hours_of(scored: Sequence[Scored]) -> float:
    if not (seconds := sum(each.seconds for each in scored)):
        raise DataError("None of the recordings can be read for as long as one window.")
    return seconds / 3600


def outcome(
    name: str, rule: AlertRule, recordings: Sequence[tuple[Scored, list[Evidence]]]
) -> Outcome:
    """An alert is right if it is raised during an event, or while a window still holds its end."""
    raised, missed, delays = [], [], list[float]()
    for scored, evidence in recordings:
        path, events = str(scored.recording.path), scored.events(rule.classes, rule.window)
        first: dict[int, float] = {}
        allowed = Spans((start, end + rule.window) for start, end in events)
        for start, end, score in _alerts(rule, evidence):
            within = (n for n, (a, b) in enumerate(events) if a < start <= b + rule.window)
            if (event := next(within, None)) is not None:
                first.setdefault(event, start - events[event][0])
            overrun = end - start - Spans([(start, end)]).within(allowed).sum()
            wrong = bool(event is None or overrun > LONGEST_OVERRUN_SECONDS)
            times = round(start, 3), round(end, 3)
            raised.append(RaisedAlert(name, path, *times, score, false=wrong))
        delays += first.values()
        missed += [MissedEvent(name, path, *own) for n, own in enumerate(events) if n not in first]
    false, hours = sum(each.false for each in raised), hours_of([own for own, _ in recordings])
    least, most = poisson_interval(false)
    metrics = AlertMetrics(
        events=len(delays) + len(missed),
        found=len(delays),
        false=false,
        false_per_hour=false / hours,
        interval=(least / hours, most / hours),
        median_delay=round(median(delays), 3) if delays else None,
        longest_delay=round(max(delays), 3) if delays else None,
    )
    return Outcome(metrics, raised, missed)


def _alerts(rule: AlertRule, evidence: Sequence[Evidence]) -> Iterator[tuple[float, float, float]]:
    """Yield each alert's start, end and mean score."""
    alarm = Alarm()
    changes = list(filter(None, [*(alarm.add(rule, window) for window in evidence), alarm.end()]))
    for start, end in zip(changes[::2], changes[1::2], strict=True):
        yield start.seconds, end.seconds, end.score


def poisson_interval(count: int) -> tuple[float, float]:
    """Return the exact 95% interval of the mean of a count of chance events (Garwood, 1936)."""
    counts = np.arange(count + 1)
    log_factorials = np.log(counts.clip(1)).cumsum()

    def mean_at(most: int, chance: float) -> float:
        """Find the mean at which `most` events or fewer have this chance."""
        low, high = 0.0, 2.0 * count + 10
        for _ in range(40):
            mean = (low + high) / 2
            terms = np.exp(counts * math.log(mean) - mean - log_factorials)
            low, high = (mean, high) if terms[: most + 1].sum() > chance else (low, mean)
        return low

    return mean_at(count - 1, 1 - TAIL) if count else 0.0, mean_at(count, TAIL)
