"""Score the timelines of labelled recordings against their events."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import DataError, UnusableClipsError, VideoError
from reelkeep.core.evaluation import (
    Event,
    EventMetrics,
    ScoredRecording,
    TimelineEvaluation,
)
from reelkeep.core.progress import Progress
from reelkeep.core.results import Timeline
from reelkeep.core.spans import TOUCHING_SECONDS, Spans, lengths
from reelkeep.core.text import listed
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.gaps import span
from reelkeep.data.identity import identify
from reelkeep.data.sources import DataSet, take_split
from reelkeep.inference.evaluate import warn_of_labels
from reelkeep.model.clip_records import labels_for_testing, learned_before
from reelkeep.model.record import Record
from reelkeep.video.doubts import OVERSHOOT_SECONDS
from reelkeep.video.reader import checked_range, duration_seconds, range_length, without_clock

log = logging.getLogger(__name__)

OVERLAPS = 10, 25, 50


class Labelled(NamedTuple):
    """`ignored` events, such as those of another split, count neither for nor against."""

    timeline: Timeline
    truth: Sequence[Event]
    ignored: Sequence[Event] = ()


def evaluate_timelines(
    record: Record,
    data: DataSet,
    timeline_of: Callable[[Path], Timeline],
    *,
    split: str,
    score_untaught: bool,
    skip_bad: bool,
) -> TimelineEvaluation:
    """Stretches of other splits are left out, and untaught ones unless they are scored."""
    data = labels_for_testing(record, data)
    if not isinstance(data, ClipSet):
        raise DataError("a timeline needs the recordings, not their features.", input=data.source)
    known = set(record.names)
    if data.background and data.background not in known and not score_untaught:
        log.warning("The model has no class %r, so the gaps stay unlabelled.", data.background)
        data = data.select([row for row, name in enumerate(data.labels) if name != data.background])
    offered = take_split(data, split)
    unlearned = Counter(name for name in offered.labels if not (score_untaught or name in known))
    wanted = [clip for clip in offered.clips if clip.label not in unlearned]
    problems = [clip.problem(cause) for clip in wanted if (cause := stretch_fault(clip))]
    unusable = {problem.input for problem in problems}
    scored = {clip for clip in wanted if clip.name not in unusable}
    if problems and not skip_bad:
        raise UnusableClipsError(problems)

    stretches = defaultdict(list)
    for clip in data.clips:
        if not clip.fault:
            stretches[clip.path.resolve()].append(clip)
    recordings = []
    for clips in stretches.values():
        try:
            if not scored.isdisjoint(clips):
                timeline = timeline_of(clips[0].path)
                events = [(Event(*span(c, timeline.duration), c.label), c in scored) for c in clips]
                truth = [event for event, counts in events if counts]
                ignored = [event for event, counts in events if not counts]
                recordings.append(Labelled(timeline, truth, ignored))
        except VideoError as error:
            if not skip_bad:
                raise
            problems.append(error.problem)
    for problem in problems:
        log.warning("Skipped %s", problem)
    if not recordings:
        raise DataError(
            f"no usable stretch belongs to a class that the model knows ({listed(record.names)}).",
            input=data.source,
        )
    seen = learned_before(record, identify(ClipSet(data.source, tuple(scored)), Progress()))
    warn_of_labels(unlearned, seen, {clip.label for clip in scored} - known, known)
    result = score_timelines(recordings, known, data.background)
    return replace(result, unlearned=dict(unlearned), problems=tuple(problems), learned_from=seen)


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


def stretch_fault(clip: Clip) -> str | None:
    """Find what is wrong with a stretch before the long work begins."""
    if clip.fault:
        return clip.fault
    try:
        if (duration := duration_seconds(clip.path)) is None:
            return f"{without_clock(clip.path)} has no clock; a timeline needs a video file"
        start, end = checked_range(clip.path, clip.start_seconds, clip.end_seconds)
        range_length(clip.path, start, end, duration)
    except VideoError as error:
        return error.problem.cause
    if duration + OVERSHOOT_SECONDS < (clip.end_seconds or 0):
        log.warning("%s: the range runs past the end, at %g s.", clip.name, duration)
    return None
