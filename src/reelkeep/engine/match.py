"""Match data to what a model knows: its classes' former names, and the clips it has learned."""

import difflib
import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from reelkeep.core.errors import DataError
from reelkeep.core.text import counted
from reelkeep.data.clips import ClipSet, class_name
from reelkeep.data.names import lookalikes
from reelkeep.data.sources import DataSet
from reelkeep.engine.rejection import UNKNOWN
from reelkeep.storage.snapshot import HASH_DIGITS, Record

log = logging.getLogger(__name__)


def known_label(record: Record, name: str) -> int:
    if (name := class_name(name)) not in record.names:
        raise not_in_model("class", name, record.names)
    return record.names.index(name)


def not_in_model(kind: str, name: str, known: Iterable[str]) -> DataError:
    guess = "".join(f" Did you mean {m!r}?" for m in difflib.get_close_matches(name, known, 1))
    return DataError(f"The model has no {kind} {name!r}.{guess} `reelkeep info` lists them.")


def warn_of_names(new: Iterable[str], known: Iterable[str]) -> None:
    for name, other in lookalikes(new := list(new), known):
        log.warning("The new name %r differs from %r only in case or separators.", name, other)
    if UNKNOWN in new:
        log.warning("A class called %r reads like a rejection, except in JSON.", UNKNOWN)


def labels_for_testing(record: Record, data: DataSet) -> DataSet:
    """Replace former names, which test features that were kept before a `rename` still have."""
    return _relabelled(data, _former_names(record, data))


def labels_for_learning(record: Record, data: DataSet) -> DataSet:
    """Replace a former name only if it comes with a clip that its class has learned."""
    former = _former_names(record, data)
    clips = {entry.name: entry.short_hashes for entry in record.classes} if former else {}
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
        background = data.background and names.get(data.background, data.background)
        return replace(data, clips=tuple(clips), background=background)
    return replace(data, labels=[names.get(label, label) for label in data.labels])


def new_rows(record: Record, data: DataSet) -> list[int]:
    """List the rows whose content is new to their class. An unreadable clip counts as new."""
    seen = {(entry.name, clip) for entry in record.classes for clip in entry.short_hashes}
    first_label = {clip: entry.name for entry in record.classes for clip in entry.short_hashes}
    rows: list[int] = []
    clashes: Counter[tuple[str, str]] = Counter()
    for row, (label, full_hash) in enumerate(zip(data.labels, data.hashes, strict=True)):
        clip = full_hash[:HASH_DIGITS]
        if clip:
            if (label, clip) in seen:
                continue
            seen.add((label, clip))
            if first_label.setdefault(clip, label) != label:
                clashes[first_label[clip], label] += 1
        rows.append(row)
    for (first, second), count in clashes.items():
        warn_of_shared_clips(first, second, count)
    return rows


def warn_of_shared_clips(first: str, second: str, count: int) -> None:
    log.warning(
        "%r and %r share %s, learned as both. To keep one label, give only that one to "
        "`learn --relabel`.",
        *(first, second, counted(count, "clip")),
    )


def learned_before(record: Record, data: DataSet) -> int:
    """Count the clips that the model has already learned, under any label."""
    seen = {clip for entry in record.classes for clip in entry.short_hashes}
    return sum(clip[:HASH_DIGITS] in seen for clip in data.hashes)
