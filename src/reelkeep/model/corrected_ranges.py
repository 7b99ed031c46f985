"""Compare a list's time ranges with those that a model has learned of the same recordings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.files import CLIP_DIGITS, digest
from reelkeep.core.spans import SHORTEST_GAP_SECONDS, TOUCHING_SECONDS, Place, Spans, lengths
from reelkeep.data.clips import HELD_OUT_SPLITS, ClipSet
from reelkeep.data.identity import places_of
from reelkeep.data.sources import DataSet
from reelkeep.model.record import Example, LearnedClip, Record

LIST_DIGITS = 8


class Range(NamedTuple):
    """A stretch of a recording. `origin` is the same for those that one list gave together."""

    hash: str
    label: str
    place: Place
    origin: str | int | None = None
    held_out: bool = False


class GivenRanges:
    """The ranges of identified data in all its splits, by recording.

    A whole video counts as one range if it is a training clip, and has been learned in ranges.
    """

    def __init__(self, record: Record, data: DataSet) -> None:
        self._record, self._recordings = record, defaultdict[str, list[Range]](list)
        self._background = data.background if isinstance(data, ClipSet) else None
        clips, places = data.clips if isinstance(data, ClipSet) else (), places_of(data)
        self._whole_videos = {
            clip.whole_hash[:CLIP_DIGITS]: clip.file_hash[:CLIP_DIGITS]
            for clip in clips
            if clip.is_range and clip.file_hash
        }
        in_ranges = {clip.place.recording for _, clip in record.examples if clip.place}
        for row, (full, label, split) in enumerate(
            zip(data.hashes, data.labels, data.splits, strict=True)
        ):
            place, held_out = places[row], split in HELD_OUT_SPLITS
            if clips and not (clips[row].is_range or held_out):
                recording = clips[row].file_hash[:CLIP_DIGITS]
                place = Place(recording, 0, math.inf) if recording in in_ranges else None
            if place:
                own = Range(full[:CLIP_DIGITS], label, place, held_out=held_out)
                self._recordings[place.recording].append(own)

    def compared(self, unusable: Collection[str] = ()) -> tuple[set[str], set[str]]:
        """Return the short hashes of the learned clips that give way, and of given gaps that do.

        `unusable` has the short hashes of given clips that replace nothing.
        """
        learned = defaultdict(list)
        for own in filter(None, map(self._as_range, self._record.examples)):
            learned[own.place.recording].append(own)
        classes = {each.label for own in self._recordings.values() for each in own}
        outdated, void = set[str](), set[str]()
        for recording in learned.keys() & self._recordings.keys():
            new = [each for each in self._recordings[recording] if each.hash not in unusable]
            old_hashes, new_hashes = _compared(learned[recording], new, classes)
            outdated, void = outdated | old_hashes, void | new_hashes
        return outdated, void

    def noted_in(self, record: Record, void: Collection[str]) -> Record:
        """Note which ranges came together, and their places, since a gap may have changed."""
        given = {}
        for own in self._recordings.values():
            origin = digest(sorted(each.hash for each in own))[:LIST_DIGITS]
            for each in own:
                # An older feature file says less of a place than the model may know.
                if each.place.gap is not None and not (each.held_out or each.hash in void):
                    given[each.hash] = each.place, origin

        def noted(_: str, clip: LearnedClip) -> LearnedClip:
            place, origin = given.get(clip.short_hash, (clip.place, clip.origin))
            return clip._replace(place=place, origin=origin)

        return record.with_notes(noted)

    def _as_range(self, example: Example) -> Range | None:
        label, clip = example
        place = clip.place
        if not place and clip.seconds and (recording := self._whole_videos.get(clip.short_hash)):
            place = Place(recording, 0, clip.seconds, gap=False)
        if not place:
            return None
        gap = label == self._background if place.gap is None else place.gap
        return Range(clip.short_hash, label, place._replace(gap=gap), clip.origin or clip.task)


def _compared(old: list[Range], new: list[Range], classes: set[str]) -> tuple[set[str], set[str]]:
    """Compare one recording's ranges. `classes` are all that the new list has.

    A list's gaps say that none of its classes occurs there, and none of what it used to have. So
    they do not replace what another list has taught: they give way to that instead.
    """
    old_gaps, old_labelled = _gaps_and_labelled(old)
    new_gaps, new_labelled = _gaps_and_labelled(new)
    known, labelled_times = {each.hash for each in old}, _times(new_labelled)
    changed = [each for each in new_labelled if each.held_out or each.hash not in known]
    restated = {each for each in old_labelled if _is_restated(each, changed)}
    outdated = [*restated, *(each for each in old_gaps if _touches(each, labelled_times))]
    void: Iterable[Range] = ()
    if new_gaps:
        repeated = {each.hash for each in new_labelled}
        lists = {each.origin for each in old_labelled if each in restated or each.hash in repeated}
        start, end = min(each.place.start for each in new), max(each.place.end for each in new)
        others: list[Range] = []
        for each in old:
            spoken_for = each.place.gap or each.label in classes or each.origin in lists
            (outdated if spoken_for and _lies_at(each, start, end) else others).append(each)
        times = _times([each for each in others if each not in restated and not each.place.gap])
        void = [each for each in new_gaps if _touches(each, times)]
    void_hashes = {each.hash for each in void}
    given = {each.hash for each in new if not each.held_out} - void_hashes
    return {each.hash for each in outdated} - given, void_hashes


def gaps_over_labels(examples: Iterable[Example]) -> list[Example]:
    """List the pieces of gaps that touch a labelled range, as those of two models can."""
    gaps, labelled = [], defaultdict(list)
    for example in examples:
        if place := example.clip.place:
            own = Range(example.clip.short_hash, example.label, place)
            if place.gap:
                gaps.append((example, own))
            else:
                labelled[place.recording].append(own)
    times = {recording: _times(own) for recording, own in labelled.items()}
    return [
        example
        for example, own in gaps
        if own.place.recording in times and _touches(own, times[own.place.recording])
    ]


def _gaps_and_labelled(ranges: list[Range]) -> tuple[list[Range], list[Range]]:
    return [e for e in ranges if e.place.gap], [e for e in ranges if not e.place.gap]


def _times(ranges: list[Range]) -> Floats:
    return np.array([each.place.span for each in ranges], float).reshape(-1, 2)


def _overlaps(one: Range, times: Floats) -> Floats:
    return lengths(times.clip(*one.place.span))


def _touches(one: Range, times: Floats) -> bool:
    return bool((_overlaps(one, times) > 2 * TOUCHING_SECONDS).any())


def _is_restated(one: Range, new: list[Range]) -> bool:
    """Return whether new ranges mostly cover this one, or one of its class lies mostly in it."""
    start, end = one.place.span
    near = [each for each in new if each.place.span[0] < end and each.place.span[1] > start]
    covered = _overlaps(one, Spans(each.place.span for each in near).edges).sum()
    shorter = _times([each for each in near if each.label == one.label])
    return bool(covered > (end - start) / 2 or any(_overlaps(one, shorter) > lengths(shorter) / 2))


def _lies_at(one: Range, start: float, end: float) -> bool:
    """Return whether it touches this part of its recording, or lies in a sliver beside it."""
    first, last = one.place.span
    beside = start - SHORTEST_GAP_SECONDS <= first and last <= end + SHORTEST_GAP_SECONDS
    return beside or _touches(one, np.array([[start, end]]))
