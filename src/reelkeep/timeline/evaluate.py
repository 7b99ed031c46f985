"""Evaluate timelines: make one for each labelled recording, and score them together."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from reelkeep.core.errors import DataError, UnusableClipsError, VideoError
from reelkeep.core.progress import Progress
from reelkeep.core.results import Timeline
from reelkeep.core.text import listed
from reelkeep.core.timeline_evaluation import Event, TimelineEvaluation
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.gaps import span
from reelkeep.data.identity import identify
from reelkeep.data.sources import DataSet, take_split
from reelkeep.engine.evaluate import warn_of_labels
from reelkeep.engine.match import labels_for_testing, learned_before
from reelkeep.storage.snapshot import Record
from reelkeep.timeline.scores import Labelled, score_timelines
from reelkeep.video.doubts import OVERSHOOT_SECONDS
from reelkeep.video.reader import checked_range, duration_seconds, range_length, without_clock

log = logging.getLogger(__name__)


def timeline_evaluation(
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
        raise DataError(f"{data.source}: a timeline needs the recordings, not their features.")
    known = set(record.names)
    if data.background and data.background not in known and not score_untaught:
        log.warning("The model has no class %r, so the gaps stay unlabelled.", data.background)
        data = data.select([row for row, name in enumerate(data.labels) if name != data.background])
    offered = take_split(data, split)
    unlearned = Counter(name for name in offered.labels if not (score_untaught or name in known))
    wanted = [clip for clip in offered.clips if clip.label not in unlearned]
    problems = [clip.problem(cause) for clip in wanted if (cause := _fault(clip))]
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
            f"{data.source}: no usable stretch belongs to a class that the model knows "
            f"({listed(record.names)})."
        )
    seen = learned_before(record, identify(ClipSet(data.source, tuple(scored)), Progress()))
    warn_of_labels(unlearned, seen, {clip.label for clip in scored} - known, known)
    result = score_timelines(recordings, known, data.background)
    return replace(result, unlearned=dict(unlearned), problems=tuple(problems), learned_from=seen)


def _fault(clip: Clip) -> str | None:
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
