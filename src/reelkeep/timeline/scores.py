"""Scoring timelines against labelled events."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.results import Timeline
from reelkeep.core.spans import TOUCHING_SECONDS, Spans, lengths
from reelkeep.core.timeline_evaluation import (
    Event,
    EventMetrics,
    ScoredRecording,
    TimelineEvaluation,
)

OVERLAPS = 10, 25, 50


class Labelled(NamedTuple):
    """`ignored` events, such as those of another split, count neither for nor against."""

    timeline: Timeline
    truth: Sequence[Event]
    ignored: Sequence[Event] = ()


def score_timelines(
    recordings: Sequence[Labelled], known: Collection[str], background: str | None = None
) -> TimelineEvaluation:
    """`unknown` is right for a class that is not `known`. `background` has no part in F1."""
    tallies: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    matches: Counter[int] = Counter()
    scored, segments, seconds, labelled_seconds, unknown_seconds = [], 0, 0.0, 0.0, 0.0
    for timeline, truth, ignored in recordings:
        labelled, anything = _spans(truth), _spans([*truth, *ignored])
        unknown = Spans((part.start, part.end) for part in timeline.segments if part.unknown)
        right = float(_spans([e for e in truth if e.label not in known]).within(unknown).sum())
        events = []
        named = [part for part in timeline.segments if not part.unknown]
        for name in sorted({each.label for each in truth} | {part.label for part in named}):
            own, tally = _spans([each for each in truth if each.label == name]), tallies[name]
            said = Spans((part.start, part.end) for part in named if part.label == name)
            hits = own.within(said if name in known else unknown)
            left_out = said.within(anything) - said.within(labelled) > lengths(said.edges) / 2
            tally["seconds"] += own.seconds
            tally["right"] += hits.sum()
            tally["events"] += len(own)
            tally["found"] += np.sum(hits > TOUCHING_SECONDS)
            tally["false"] += np.sum((said.within(own) <= TOUCHING_SECONDS) & ~left_out)
            events += [Event(start, end, name) for start, end in own.edges.tolist()]
            right += float(hits.sum()) if name in known else 0
            if name in known and name != background:
                # On a clock that stops in unlabelled time, where no answer is right or wrong.
                true, guessed = labelled.elapsed(own.edges), labelled.elapsed(said.edges)
                guessed = guessed[lengths(guessed) > TOUCHING_SECONDS]
                segments += len(true) + len(guessed)
                matches.update(_matches(true, guessed))
        events.sort(key=lambda event: event.start)
        scored.append(ScoredRecording(timeline, tuple(events), _share(right, labelled.seconds)))
        seconds += timeline.duration - anything.seconds + labelled.seconds
        labelled_seconds += labelled.seconds
        unknown_seconds += float(labelled.within(unknown).sum())
    right = sum((each.time_accuracy or 0) * _spans(each.truth).seconds for each in scored) / 100
    return TimelineEvaluation(
        time_accuracy=_share(right, labelled_seconds) or 0.0,
        segment_f1={str(least): _share(2 * matches[least], segments) or 0.0 for least in OVERLAPS},
        classes={name: _metrics(tallies[name], seconds) for name in sorted(tallies)},
        seconds=round(seconds, 3),
        labelled_seconds=round(labelled_seconds, 3),
        unknown=_share(unknown_seconds, labelled_seconds) or 0.0,
        recordings=tuple(scored),
        unlearned={},
        problems=(),
        learned_from=0,
    )


def _spans(events: Sequence[Event]) -> Spans:
    return Spans((event.start, event.end) for event in events)


def _share(part: float, whole: float) -> float | None:
    return min(100 * float(part) / whole, 100.0) if whole else None


def _matches(true: Floats, guessed: Floats) -> dict[int, int]:
    """Count the events matched at each least overlap, which is intersection over union.

    A segment can match only the event that it overlaps most, and an event is matched once.
    """
    best = np.zeros(len(true))
    for start, end in guessed if len(true) else ():
        shared = np.minimum(true[:, 1], end) - np.maximum(true[:, 0], start)
        overlaps = shared / (np.maximum(true[:, 1], end) - np.minimum(true[:, 0], start))
        best[overlaps.argmax()] = max(best[overlaps.argmax()], overlaps.max())
    return {least: int(np.sum(100 * best >= least - 1e-6)) for least in OVERLAPS}


def _metrics(tally: dict[str, float], seconds: float) -> EventMetrics:
    return EventMetrics(
        seconds=round(tally["seconds"], 3),
        time_accuracy=_share(tally["right"], tally["seconds"]),
        events=int(tally["events"]),
        found=int(tally["found"]),
        false_events=int(tally["false"]),
        false_per_hour=3600 * int(tally["false"]) / seconds if seconds else 0.0,
    )
