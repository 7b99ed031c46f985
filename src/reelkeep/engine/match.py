"""Match data to what a model knows: its classes' former names, and the clips it has learned."""

import difflib
import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from reelkeep.core.digests import CLIP_DIGITS
from reelkeep.core.errors import DataError
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import ClipSet, class_name
from reelkeep.data.names import lookalikes
from reelkeep.data.sources import DataSet
from reelkeep.engine.rejection import UNKNOWN
from reelkeep.storage.snapshot import Lesson, Record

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


def lessons_with_ids(record: Record, ids: Iterable[str]) -> list[Lesson]:
    """Find clips by the ids that `reelkeep clips` lists."""
    wanted, lessons = {each.strip().lower() for each in ids}, record.lessons
    if unknown := sorted(wanted - {clip.short_hash for _, clip in lessons}):
        raise DataError(
            f"The model has no clip with the id {listed(map(repr, unknown))}. `reelkeep clips` "
            "lists them. Nothing was changed."
        )
    return [lesson for lesson in lessons if lesson.clip.short_hash in wanted]


def labels_for_testing(record: Record, data: DataSet) -> DataSet:
    """Replace former names, which test features that were kept before a `rename` still have."""
    names = _former_names(record, data)
    for old, new in sorted(names.items()):
        log.warning("%r is taken for %r, to which it was renamed.", old, new)
    if isinstance(data, ClipSet) and data.background:
        data = replace(data, background=names.get(data.background, data.background))
    return _with_labels(data, [names.get(label, label) for label in data.labels]) if names else data


def labels_for_learning(record: Record, data: DataSet) -> DataSet:
    """Leave the known clips of a folder from before a `rename` in their class.

    So such a folder does not undo the rename, and its new clips start a new class.
    """
    given = dict(zip((full[:CLIP_DIGITS] for full in data.hashes), data.labels, strict=True))
    staying = {}
    for entry in record.classes:
        own = [(clip, given.get(clip.short_hash)) for clip in entry.clips]
        if all(label != entry.name for _, label in own):  # Otherwise the data has the new name.
            together = Counter((clip.task, label) for clip, label in own)
            in_task = Counter(clip.task for clip in entry.clips)
            for clip, label in own:
                # A few clips that come under the name of another class are meant to move there.
                most = 2 * together[clip.task, label] > in_task[clip.task]
                if label in clip.former_labels and (most or label not in record.names):
                    staying[clip.short_hash] = entry.name
    rows = zip(data.hashes, data.labels, strict=True)
    labels = [staying.get(full[:CLIP_DIGITS], label) for full, label in rows]
    pairs = Counter(pair for pair in zip(data.labels, labels, strict=True) if pair[0] != pair[1])
    for (old, new), count in sorted(pairs.items()):
        clips = counted(count, "known clip")
        log.info("%r was renamed to %r, which keeps its %s.", old, new, clips)
    data = _with_labels(data, labels) if pairs else data
    for old, new in sorted(_former_names(record, data).items()):
        log.warning(
            "%r is learned as a new class, though %r had that name. If they are the same, join "
            "them with `reelkeep rename --merge`.",
            *(old, new),
        )
    return data


def _former_names(record: Record, data: DataSet) -> dict[str, str]:
    used = set(data.labels) - set(record.names)
    return {name: entry.name for entry in record.classes for name in entry.former if name in used}


def _with_labels(data: DataSet, labels: list[str]) -> DataSet:
    if isinstance(data, ClipSet):
        pairs = zip(data.clips, labels, strict=True)
        return replace(data, clips=tuple(replace(clip, label=label) for clip, label in pairs))
    return replace(data, labels=labels)


def require_one_label_each(data: DataSet) -> None:
    """Refuse a training clip that has another label too, in any split."""
    first: dict[str, tuple[str, str]] = {}
    conflicts = []
    rows = zip(data.splits, data.hashes, data.ids, data.labels, strict=True)
    for split, full, name, label in sorted(rows, key=lambda row: row[0] in ("val", "test")):
        if full and label and split not in ("val", "test"):
            first.setdefault(full, (name, label))
        if label and (other := first.get(full)) and other[1] != label:
            same = "also" if name == other[0] else f"the same clip as {name}, which is"
            conflicts.append(f"{other[0]} is {other[1]!r}, and {same} {label!r}")
    if conflicts:
        raise DataError(
            f"{data.source}: it gives {counted(len(conflicts), 'clip')} a second label: "
            f"{listed(conflicts, 3)}. Keep the right one of each; `reelkeep check` lists them all. "
            "Nothing was changed."
        )


def new_rows(record: Record, data: DataSet, void: Iterable[str]) -> list[int]:
    """List the rows that are new, but for the `void` short hashes. An unreadable clip is new."""
    seen, rows = {*void, *(clip.short_hash for _, clip in record.lessons)}, []
    for row, full in enumerate(data.hashes):
        if not full or full[:CLIP_DIGITS] not in seen:
            rows.append(row)
        seen.add(full[:CLIP_DIGITS])
    return rows


def learned_before(record: Record, data: DataSet) -> int:
    """Count the clips that the model has already learned, under any label."""
    seen = {clip for entry in record.classes for clip in entry.short_hashes}
    return sum(clip[:CLIP_DIGITS] in seen for clip in data.hashes)
