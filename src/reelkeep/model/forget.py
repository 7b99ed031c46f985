"""Forget classes, clips and groups, and say what is then to be erased from the cache."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reelkeep.core.errors import Command, DataError, Option, Remedy, UnusableClipsError
from reelkeep.core.files import CLIP_DIGITS, digest
from reelkeep.core.results import Removal
from reelkeep.core.spans import Spans
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import Clip, ClipSet, class_name
from reelkeep.data.identity import places_of
from reelkeep.data.sources import DataSet
from reelkeep.encoders.cache import FeatureCache, cache_folder, group_tag, recording_tag
from reelkeep.encoders.source import FeatureSource
from reelkeep.model.clip_features import GIVE_SOURCE, GIVE_VIDEOS, find_features, identified
from reelkeep.model.clip_records import (
    examples_with_ids,
    is_sites_name_for,
    known_label,
    not_in_model,
    plain_names,
)
from reelkeep.model.edit import with_clips_changed, without_label
from reelkeep.model.folder import Erasure
from reelkeep.model.model import Model
from reelkeep.model.record import Example, Record

log = logging.getLogger(__name__)

GO_ON = Remedy("Or give {}, which leaves their share of the variances.", Option("inexact", True))
WHOLE_RECORDING = 0.0, 1e9  # In seconds.


class Removed(NamedTuple):
    """The `erasure` is to be carried out when the model is saved."""

    model: Model
    report: Removal
    erasure: Erasure
    given: Sequence[DataSet]


class Forgetting(NamedTuple):
    """A model to forget from. `given` is data in which its clips' features may be found.

    `resumed` is the erasure of a killed command. Asking for the same again is no error.
    """

    model: Model
    given: Sequence[DataSet]
    resumed: Erasure

    @classmethod
    def of(cls, model: Model, given: Sequence[DataSet], resumed: Erasure) -> "Forgetting":
        _claim_cache_entries(model.record, model.source)
        return cls(*identified(model, given), resumed)

    def a_class(self, name: str, inexact: bool) -> Removed:
        """Take a class's clips out exactly, unless that cannot be and the user has agreed to it."""
        record, asked = self.model.record, Erasure(tags={f"{digest(class_name(name))}.class"})
        if class_name(name) not in record.names and asked.tags <= self.resumed.tags:
            return self._removed(self.model, [], asked)
        name = record.names[known_label(record, name)]
        if len(record.classes) == 1:
            raise DataError(
                f"{name!r} is the model's last class, so the model is left as it was.",
                "Delete its folder instead.",
            )
        after, own = self.model, [example for example in record.examples if example.label == name]
        if after.is_additive:
            remedies = [] if inexact or record.keep_features is False else [GIVE_SOURCE, GO_ON]
            found = find_features(after, own, self.given, *remedies)
            if exact := [example for example in own if example.clip.features_key in found]:
                after = with_clips_changed(after, found, removed=exact)
            if left := len(own) - len(exact):
                log.warning(
                    "The features of %s of %r were not at hand, so their share of the variances "
                    "stays in the model.",
                    *(counted(left, "clip"), name),
                )
        else:
            log.warning("%s's trained weights stay as %r has shaped them.", record.method, name)
        if name in after.record.names:
            after = without_label(after, name)
        return self._removed(after, own, asked)

    def given_clips(self) -> Removed:
        """Remove the given clips whatever their labels, with the ranges that lie mostly in them."""
        self.model.require_additive("remove clips")
        record = self.model.record
        clips = [clip for data in self.given if isinstance(data, ClipSet) for clip in data.clips]
        gone = {clip: _recording_named(record, clip) for clip in clips if clip.fault}
        if problems := [clip.problem(str(clip.fault)) for clip in gone if not gone[clip]]:
            remedy = "A clip is known by its content. Give these again, or leave them out."
            raise UnusableClipsError(problems, remedy)
        whole = {c: gone.get(c) or c.file_hash[:CLIP_DIGITS] for c in clips if not c.is_range}
        stretches = defaultdict(list, {each: [WHOLE_RECORDING] for each in whole.values()})
        hashes, gaps = set(), set()
        for data in self.given:
            for full, label, place in zip(data.hashes, data.labels, places_of(data), strict=True):
                if place and place.gap:  # A list's gaps say nothing of other lists' ranges.
                    gaps.add((label, full[:CLIP_DIGITS]))
                elif full:
                    hashes.add(full[:CLIP_DIGITS])
                if place and not place.gap:
                    stretches[place.recording].append(place.span)
        covered = {recording: Spans(own) for recording, own in stretches.items()}

        def is_meant(example: Example) -> bool:
            short, place = example.clip.short_hash, example.clip.place
            if short in hashes or (example.label, short) in gaps:
                return True
            if not place or place.recording not in covered:
                return False
            own = Spans([place.span])
            return bool(own.within(covered[place.recording]).sum() > own.seconds / 2)

        examples = _with_gaps(record, list(filter(is_meant, record.examples)))
        erased = hashes | _recordings_without_ranges(clips, {*record.examples} - {*examples})
        tuned_on = {short for each in record.tunings.values() for short in each.recordings}
        if not (examples or erased & {*self.resumed.clips, *tuned_on} or _cache().find(erased, ())):
            raise DataError(
                "the model has learned none of these clips.",
                "A clip is known by its content, so give the very files that it learned from.",
                input=self.given[0].source,
            )
        recordings = {clip.place.recording for _, clip in examples if clip.place}
        known = {clip.short_hash for _, clip in examples}
        known.update(clip.hash[:CLIP_DIGITS] for clip in whole if whole[clip] in recordings)
        removed = self._exactly(examples, Erasure(clips=erased), GIVE_VIDEOS)
        places = (clip.place for _, clip in removed.model.record.examples)
        if left := sum(bool(at and at.gap is None and at.recording in recordings) for at in places):
            log.warning(
                "The model still has %s of these recordings, and did not note which are gaps. To "
                "remove all, give the videos themselves.",
                counted(left, "range"),
            )
        return removed._replace(report=replace(removed.report, not_learned=len(hashes - known)))

    def clips_with_ids(self, ids: Sequence[str]) -> Removed:
        self.model.require_additive("remove clips")
        record = self.model.record
        erased = self.resumed.clips - {clip.short_hash for _, clip in record.examples}
        examples = examples_with_ids(record, [each for each in ids if each not in erased])
        return self._exactly(_with_gaps(record, examples), Erasure(), GIVE_SOURCE)

    def group(self, name: str) -> Removed:
        """Remove a group's clips. One that only has test clips is erased from the cache alone."""
        self.model.require_additive("remove clips")
        record = self.model.record
        groups, name = {clip.group for _, clip in record.examples if clip.group}, class_name(name)
        asked = Erasure(tags=set(map(group_tag, plain_names(name))))
        namesakes = listed(repr(each) for each in sorted(groups) if is_sites_name_for(each, name))
        if name in groups and namesakes:
            log.warning("Other sites' groups of this name stay: %s.", namesakes)
        elif namesakes:
            raise DataError(f"Merged sites have a group {name!r}.", f"Say which one: {namesakes}.")
        # A list may have named the group of a clip that was learned without one.
        tagged = {folder.name for folder in _cache().find((), {group_tag(name)})}
        ungrouped = {clip.short_hash for _, clip in record.examples if not clip.group}
        hashes = {clip.short_hash for _, clip in record.examples if clip.group == name}
        hashes |= tagged & ungrouped
        tuned_on = any(name in each.groups for each in record.tunings.values())
        if not (hashes or tuned_on or asked.tags <= self.resumed.tags):
            if not groups:
                raise DataError(
                    "The model's clips have no groups.",
                    Remedy(
                        "Give {} their list again with a column `group`, or name the clips with "
                        "{}.",
                        Command("learn"),
                        Command("forget", Option("clips")),
                    ),
                )
            if not tagged:
                raise not_in_model("group", name, groups)
        if name not in groups and (unknown := len(ungrouped - hashes)):
            log.warning(
                "The model still has %s whose group it does not know.", counted(unknown, "clip")
            )
        examples = [example for example in record.examples if example.clip.short_hash in hashes]
        return self._exactly(_with_gaps(record, examples), asked, GIVE_SOURCE)

    def _exactly(
        self, examples: Sequence[Example], asked: Erasure, remedy: Remedy | str
    ) -> Removed:
        after = self.model
        if examples:
            features = find_features(after, examples, self.given, remedy)
            after = with_clips_changed(after, features, removed=examples)
        if after.adapter and any(not clip.task for _, clip in examples):
            log.warning("The adapter was trained on some of these clips, and stays as it is.")
        return self._removed(after, examples, asked)

    def _removed(self, after: Model, examples: Sequence[Example], asked: Erasure) -> Removed:
        clips = {clip.short_hash for _, clip in examples}
        recordings = {recording_tag(clip.place.recording) for _, clip in examples if clip.place}
        report = Removal(
            removed=len(clips),
            per_class=dict(sorted(Counter(label for label, _ in examples).items())),
            emptied_classes=tuple(sorted({*self.model.record.names} - {*after.record.names})),
            not_learned=0,
        )
        return Removed(after, report, asked | Erasure(clips=clips, tags=recordings), self.given)


def _cache() -> FeatureCache:
    return FeatureCache(cache_folder())


def _recording_named(record: Record, missing: Clip) -> str | None:
    """Return the one recording whose ranges were learned under a missing video's path, if any."""
    if missing.is_range or missing.path.exists():
        return None
    recordings = {
        clip.place.recording
        for _, clip in record.examples
        if clip.place and clip.name
        if Path(clip.name.rpartition("#t=")[0]).absolute() == missing.path.absolute()
    }
    return recordings.pop() if len(recordings) == 1 else None


def _recordings_without_ranges(clips: Sequence[Clip], staying: Iterable[Example]) -> set[str]:
    """Return the hashes under which the windows of these clips' whole recordings would lie."""
    kept = {clip.place.recording for _, clip in staying if clip.place}
    own = (clip for clip in clips if clip.file_hash and clip.file_hash[:CLIP_DIGITS] not in kept)
    return {clip.whole_hash[:CLIP_DIGITS] for clip in own}


def _claim_cache_entries(record: Record, source: FeatureSource) -> None:
    """Sort the model's own entries, since an erasure deletes all that have no known owner."""
    if (cache := _cache()).unsorted_entries():
        for _, clip in record.examples:
            for key in source.cache_keys(clip.hash, clip.views or 0):
                cache.sort_entry(clip.hash, key)


def _with_gaps(record: Record, examples: Sequence[Example]) -> list[Example]:
    """Add the gaps of the recordings that lose their last labelled range."""
    gone = set(examples)
    places = {each: place for each in record.examples if (place := each.clip.place)}
    labelled = {each: place.recording for each, place in places.items() if not place.gap}
    emptied = {recording for each, recording in labelled.items() if each in gone}
    emptied -= {recording for each, recording in labelled.items() if each not in gone}
    gaps = (each for each, place in places.items() if place.recording in emptied)
    return list(dict.fromkeys([*examples, *gaps]))
