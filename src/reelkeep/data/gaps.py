"""The stretches of recordings that have no label, as clips of one class."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np

from reelkeep.core.errors import Option, Remedy, VideoError
from reelkeep.core.spans import SHORTEST_GAP_SECONDS, Spans
from reelkeep.data.clips import Clip
from reelkeep.data.ranges import tidy
from reelkeep.video.reader import duration_seconds

log = logging.getLogger(__name__)

USUAL_PIECE_SECONDS = 4  # For a recording in which nothing is labelled.
# A recording gives this many pieces at most, or as many as it has labelled stretches.
MOST_PIECES = 20


def with_gaps(clips: Sequence[Clip], label: str, whole: bool) -> list[Clip]:
    """Add each recording's gaps. Clips without a label mark the parts that may have gaps.

    Unless they are to stay `whole`, gaps are cut to the length of the recording's labelled
    stretches. That depends on no other recording, so learning a list again finds nothing new.
    """
    recordings = defaultdict(list)
    for clip in clips:
        recordings[os.path.realpath(clip.path)].append(clip)
    added: list[Clip] = []
    for own in recordings.values():
        labelled = [clip for clip in own if clip.label]
        sound = next((clip for clip in own if not clip.fault), own[0])
        if not (duration := _duration(sound)):  # The fault is reported when a clip is read.
            added += [] if labelled else own[:1]
            continue
        spans = [span(clip, duration) for clip in labelled]
        usable = (a < b and not clip.fault for clip, (a, b) in zip(labelled, spans, strict=True))
        if labelled and not any(usable):  # Its actions are somewhere, but not where the labels say.
            continue
        length = median(end - start for start, end in spans) if spans else USUAL_PIECE_SECONDS
        extent = Spans([span(clip, duration) for clip in own if not clip.label] or [(0, duration)])
        gaps = [part for gap in _gaps(labelled, own[0], duration) for part in _within(gap, extent)]
        if not whole:
            pieces = [each for gap in gaps for each in _pieces(gap, length)]
            chosen = np.linspace(0, len(pieces) - 1, min(len(pieces), max(MOST_PIECES, len(spans))))
            gaps = [pieces[round(number)] for number in chosen]
        added += gaps
    if not added:
        log.warning(
            "No recording has an unlabelled stretch of a second. %s",
            Remedy("{} adds nothing.", Option("gaps")),
        )
    named = [replace(clip, label=label, gap=True) for clip in added]
    return [clip for clip in clips if clip.label] + named


def span(clip: Clip, duration: float) -> tuple[float, float]:
    """Return a clip's start and end within a recording of this length."""
    end = math.inf if clip.end_seconds is None else clip.end_seconds
    return min(clip.start_seconds or 0, duration), min(end, duration)


def _duration(clip: Clip) -> float | None:
    with suppress(VideoError):
        return None if clip.fault else duration_seconds(clip.path)
    return None


def _gaps(labelled: list[Clip], any_clip: Clip, duration: float) -> Iterator[Clip]:
    """A gap has the split and group of its neighbours. One between two splits is left out."""
    before, reached = None, 0.0
    for after in [*sorted(labelled, key=lambda clip: span(clip, duration)), None]:
        start, end = span(after, duration) if after else (duration, duration)
        near = [clip for clip in (before, after) if clip] or [any_clip]
        if start > reached and near[0].split == near[-1].split:
            group = near[0].group if near[0].group == near[-1].group else ""
            yield Clip(any_clip.path, "", near[0].split, tidy(reached), tidy(start), group=group)
        if end > reached:
            before, reached = after, end


def _within(gap: Clip, extent: Spans) -> Iterator[Clip]:
    for start, end in np.clip(extent.edges, *span(gap, math.inf)).tolist():
        if tidy(end - start) >= SHORTEST_GAP_SECONDS:
            yield replace(gap, start_seconds=tidy(start), end_seconds=tidy(end))


def _pieces(gap: Clip, length: float) -> Iterator[Clip]:
    start, end = span(gap, math.inf)
    count = max(round((end - start) / max(length, SHORTEST_GAP_SECONDS)), 1)
    edges = [tidy(edge) for edge in np.linspace(start, end, count + 1)]
    for first, last in pairwise(edges):
        yield replace(gap, start_seconds=first, end_seconds=last, piece_of=(start, end))
