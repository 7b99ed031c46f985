"""Corrections: clips that move to another class, and ranges that a corrected list replaces."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.digests import CLIP_DIGITS
from reelkeep.core.errors import DataError
from reelkeep.core.results import Move
from reelkeep.core.spans import TOUCHING_SECONDS, Place, lengths
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import ClipSet, class_name
from reelkeep.data.sources import DataSet
from reelkeep.engine.edit import with_clips_changed
from reelkeep.engine.match import lessons_with_ids, warn_of_names
from reelkeep.engine.recall import GIVE_SOURCE, identified, recall
from reelkeep.engine.restore import is_additive, require_additive
from reelkeep.features.source import FeatureSource
from reelkeep.methods.registry import DEFAULT_METHOD
from reelkeep.storage.kept_features import KeptFeatures
from reelkeep.storage.snapshot import LearnedClip, Lesson, Record, Snapshot

log = logging.getLogger(__name__)


class Corrections(NamedTuple):
    """`moved` has each wrongly labelled clip's right class."""

    moved: Mapping[Lesson, str]
    replaced: Sequence[Lesson] = ()

    @property
    def lessons(self) -> list[Lesson]:
        """The clips whose features it takes to make these corrections."""
        return [*self.moved, *self.replaced]

    @property
    def moves(self) -> tuple[Move, ...]:
        pairs = Counter((lesson.label, label) for lesson, label in self.moved.items())
        return tuple(Move(*pair, count) for pair, count in sorted(pairs.items()))

    def applied_to(self, snapshot: Snapshot, features: KeptFeatures) -> Snapshot:
        """A clip that moves stays in the task that it was learned in."""
        if not self.lessons:
            return snapshot
        learned = {(label, clip.short_hash) for label, clip in snapshot.record.lessons}
        added = {
            clip.short_hash: Lesson(label, _moved(clip))
            for (_, clip), label in self.moved.items()
            if (label, clip.short_hash) not in learned
        }
        after = with_clips_changed(snapshot, features, self.lessons, list(added.values()))
        for name in sorted(set(snapshot.record.names) - set(after.record.names)):
            log.warning("%r has no clips left, so the model no longer has that class.", name)
        return after

    def require_possible(self, record: Record, source: str, allowed: bool) -> None:
        if not self.lessons or (allowed and is_additive(record)):
            return
        causes = [
            f"{counted(move.clips, 'clip')} of {move.old!r} would move to {move.new!r}"
            for move in self.moves
        ]
        if labels := sorted({label for label, _ in self.replaced}):
            ranges = counted(len(self.replaced), "learned range")
            causes.append(f"it overlaps {ranges} of {listed(map(repr, labels))}")
        remedy = "Correct the data, or leave out --no-relabel."
        if not is_additive(record):
            remedy = (
                f"{record.method} cannot relabel clips; only {DEFAULT_METHOD} can. Leave those "
                "clips out, or learn a new model from the right ones."
            )
        raise DataError(
            f"{source} contradicts what the model has learned: {listed(causes)}. {remedy} Nothing "
            "was changed."
        )


def _moved(clip: LearnedClip) -> LearnedClip:
    """A clip that has been given a label of its own is no gap any more."""
    return clip._replace(former_labels=(), place=clip.place and clip.place._replace(gap=False))


def with_clips_moved(
    snapshot: Snapshot, source: FeatureSource, given: list[DataSet], ids: list[str], to: str
) -> tuple[Snapshot, tuple[Move, ...]]:
    require_additive(record := snapshot.record, "relabel clips")
    if not (to := class_name(to)):
        raise DataError("A class name is empty.")
    lessons = lessons_with_ids(record, ids)
    warn_of_names({to} - set(record.names), record.names)
    corrections = Corrections({lesson: to for lesson in lessons if lesson.label != to})
    source, given = identified(record, source, given)
    features = recall(snapshot, source, corrections.lessons, given, GIVE_SOURCE)
    return corrections.applied_to(snapshot, features), corrections.moves


def corrections_by(
    record: Record, data: DataSet, places: Sequence[Place | None]
) -> tuple[Corrections, set[int]]:
    """Compare identified data with what was learned. Also return its rows that are not to count."""
    hashes = [full[:CLIP_DIGITS] for full in data.hashes]
    given: dict[str, list[_Range]] = defaultdict(list)
    for row, (label, place) in enumerate(zip(data.labels, places, strict=True)):
        if place:
            given[place.recording].append(_Range(row, label, place))
    background = data.background if isinstance(data, ClipSet) else None
    lessons, learned = record.lessons, defaultdict(list)
    for row, (label, clip) in enumerate(lessons):
        if (place := clip.place) and place.recording in given:
            gap = place.gap or label == background  # Format version 2 did not mark its gaps.
            learned[place.recording].append(_Range(row, label, place._replace(gap=gap)))

    outdated, void = set[int](), set[int]()
    for recording, old in learned.items():
        old_rows, new_rows = _compared(old, given[recording])
        outdated, void = outdated | old_rows, void | new_rows
    labels = {hashes[row]: label for row, label in enumerate(data.labels) if row not in void}
    moved = {
        lesson: right
        for lesson in lessons
        if (right := labels.get(lesson.clip.short_hash)) and right != lesson.label
    }
    replaced = [lessons[r] for r in sorted(outdated) if lessons[r].clip.short_hash not in labels]
    return Corrections(moved, replaced), void


class _Range(NamedTuple):
    row: int
    label: str
    place: Place


def _compared(old: list[_Range], new: list[_Range]) -> tuple[set[int], set[int]]:
    """Return the rows of one recording's old ranges that give way, and of the new ones that do.

    A labelled range gives way to one that it mostly overlaps, or that lies mostly within it. A gap
    gives way to any that touches it. A list with gaps speaks for all of its recording, unless it
    only adds other classes at other times: its gaps then give way to the old labels.
    """
    old_gaps, old_labelled, new_gaps, new_labelled = (
        [each for each in ranges if bool(each.place.gap) == gap]
        for ranges in (old, new)
        for gap in (True, False)
    )
    new_times = _times(new_labelled)
    outdated = {each.row for each in old_gaps if _touches(each, new_times)}
    restated = {each.row for each in old_labelled if _mostly_overlaps(each, new_times)}
    if not new_gaps:
        return outdated | restated, set()
    events = np.array([(each.place.start, each.place.end) for each in new])
    extent = np.array([[events.min(), events.max()]])
    classes = {each.label for each in new_labelled}
    if restated or not classes or any(each.label in classes for each in old_labelled):
        return {each.row for each in old if _touches(each, extent)}, set()
    old_times = _times(old_labelled)
    void = {each.row for each in new_gaps if _touches(each, old_times)}
    return outdated | {each.row for each in old_gaps if _touches(each, extent)}, void


def _times(ranges: list[_Range]) -> Floats:
    return np.array([each.place.span for each in ranges], float).reshape(-1, 2)


def _overlaps(one: _Range, times: Floats) -> Floats:
    return lengths(times.clip(*one.place.span))


def _touches(one: _Range, times: Floats) -> bool:
    return bool((_overlaps(one, times) > 2 * TOUCHING_SECONDS).any())


def _mostly_overlaps(one: _Range, times: Floats) -> bool:
    shared, (start, end) = _overlaps(one, times), one.place.span
    return bool(shared.sum() > (end - start) / 2 or (shared > lengths(times) / 2).any())
