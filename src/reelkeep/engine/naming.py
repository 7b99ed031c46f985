"""Labels in data that stand for a class under another name, or that are easily mistaken."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace

from reelkeep.data.clips import ClipSet
from reelkeep.data.names import lookalikes
from reelkeep.data.sources import DataSet
from reelkeep.engine.familiarity import UNKNOWN
from reelkeep.storage.snapshot import HASH_DIGITS, Record

log = logging.getLogger(__name__)


def warn_of_names(new: Iterable[str], known: Iterable[str]) -> None:
    for name, other in lookalikes(new := list(new), known):
        log.warning("The new name %r differs from %r only in case or separators.", name, other)
    if UNKNOWN in new:
        log.warning("A class called %r reads like a rejection, except in JSON.", UNKNOWN)


def for_testing(record: Record, data: DataSet) -> DataSet:
    """Test features that were kept before a `rename` still have the old name."""
    return _relabelled(data, _former_names(record, data))


def for_learning(record: Record, data: DataSet) -> DataSet:
    """A former name means its class if it comes with a clip of that class. Else it is free."""
    former = _former_names(record, data)
    clips = {entry.name: set(entry.clips) for entry in record.classes} if former else {}
    meant = {
        label: former[label]
        for label, clip in zip(data.labels, data.hashes, strict=True)
        if label in former and clip[:HASH_DIGITS] in clips[former[label]]
    }
    for name in sorted(former.keys() - meant.keys()):
        log.warning("%r is learned as a new class, though %r had that name.", name, former[name])
    return _relabelled(data, meant)


def _former_names(record: Record, data: DataSet) -> dict[str, str]:
    used = set(data.labels) - set(record.names)
    return {name: entry.name for entry in record.classes for name in entry.former if name in used}


def _relabelled(data: DataSet, names: Mapping[str, str]) -> DataSet:
    if not names:
        return data
    for old, new in sorted(names.items()):
        log.warning("%r is taken for %r, to which it was renamed.", old, new)
    if isinstance(data, ClipSet):
        clips = (replace(clip, label=names.get(clip.label, clip.label)) for clip in data.clips)
        return replace(data, clips=tuple(clips))
    return replace(data, labels=[names.get(label, label) for label in data.labels])
