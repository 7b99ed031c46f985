"""Corrections: clips that move to another class, and ranges that a corrected list replaces."""

import logging
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.files import CLIP_DIGITS
from reelkeep.core.results import Move
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import class_name
from reelkeep.data.sources import DataSet
from reelkeep.model.clip_features import GIVE_SOURCE, find_features, identified
from reelkeep.model.clip_records import examples_with_ids, warn_of_names
from reelkeep.model.edit import with_clips_changed
from reelkeep.model.kept_features import KeptFeatures
from reelkeep.model.model import Model
from reelkeep.model.record import Example, LearnedClip, Record
from reelkeep.model.registry import DEFAULT_METHOD, is_additive

log = logging.getLogger(__name__)


class Corrections(NamedTuple):
    """`moved` has each wrongly labelled clip's right class."""

    moved: Mapping[Example, str]
    replaced: Sequence[Example] = ()

    @property
    def examples(self) -> list[Example]:
        """The clips whose features it takes to make these corrections."""
        return [*self.moved, *self.replaced]

    @property
    def moves(self) -> tuple[Move, ...]:
        pairs = Counter((example.label, label) for example, label in self.moved.items())
        return tuple(Move(*pair, count) for pair, count in sorted(pairs.items()))

    def applied_to(self, model: Model, features: KeptFeatures) -> Model:
        """A clip that moves stays in the task that it was learned in."""
        if not self.examples:
            return model
        learned = {(label, clip.short_hash) for label, clip in model.record.examples}
        added = {
            clip.short_hash: Example(label, _moved(clip))
            for (_, clip), label in self.moved.items()
            if (label, clip.short_hash) not in learned
        }
        after = with_clips_changed(model, features, self.examples, list(added.values()))
        for name in sorted(set(model.record.names) - set(after.record.names)):
            log.warning("%r has no clips left, so the model no longer has that class.", name)
        return after

    def require_possible(self, record: Record, source: str, allowed: bool) -> None:
        if not self.examples or (allowed and is_additive(record.method)):
            return
        causes = [
            f"{counted(move.clips, 'clip')} of {move.old!r} would move to {move.new!r}"
            for move in self.moves
        ]
        if labels := sorted({label for label, _ in self.replaced}):
            ranges = counted(len(self.replaced), "learned range")
            causes.append(f"it overlaps {ranges} of {listed(map(repr, labels))}")
        remedy: Remedy | str = Remedy(
            "Correct the data, or leave out {}.", Option("relabel", False)
        )
        if not is_additive(record.method):
            remedy = (
                f"{record.method} cannot relabel clips; only {DEFAULT_METHOD} can. Leave those "
                "clips out, or learn a new model from the right ones."
            )
        raise DataError(
            f"{source} contradicts what the model has learned: {listed(causes)}.",
            remedy,
            "Nothing was changed.",
        )


def _moved(clip: LearnedClip) -> LearnedClip:
    """A clip that has been given a label of its own is no gap any more."""
    return clip._replace(former_labels=(), place=clip.place and clip.place._replace(gap=False))


def with_clips_moved(
    model: Model, given: list[DataSet], ids: list[str], to: str
) -> tuple[Model, tuple[Move, ...]]:
    model.require_additive("relabel clips")
    record = model.record
    if not (to := class_name(to)):
        raise DataError("A class name is empty.")
    examples = examples_with_ids(record, ids)
    warn_of_names({to} - set(record.names), record.names)
    corrections = Corrections({example: to for example in examples if example.label != to})
    reading, given = identified(model, given)
    features = find_features(reading, corrections.examples, given, GIVE_SOURCE)
    return corrections.applied_to(model, features), corrections.moves


def corrections_by(
    record: Record, offered: DataSet, outdated: Container[str], void: Container[str]
) -> Corrections:
    """Find the known clips that identified data gives another label, unless that label is `void`.

    `outdated` and `void` have short hashes, as `GivenRanges.compared` returns them.
    """
    hashes = (full[:CLIP_DIGITS] for full in offered.hashes)
    labels = dict(zip(hashes, offered.labels, strict=True))
    moved = {
        example: right
        for example in record.examples
        if (short := example.clip.short_hash) not in void
        and (right := labels.get(short))
        and right != example.label
    }
    return Corrections(
        moved, [each for each in record.examples if each.clip.short_hash in outdated]
    )
