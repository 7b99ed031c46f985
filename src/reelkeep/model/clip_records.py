"""A model's record of its clips, and matching data to it."""

import difflib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from reelkeep.core.errors import Command, DataError, Option, Remedy
from reelkeep.core.files import CLIP_DIGITS
from reelkeep.core.results import TaskInfo
from reelkeep.core.text import counted, listed
from reelkeep.data.clips import HELD_OUT_SPLITS, ClipSet, class_name
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.names import lookalikes
from reelkeep.data.sources import DataSet
from reelkeep.model.clip_features import checksum
from reelkeep.model.record import ClassRecord, Example, LearnedClip, Record
from reelkeep.model.rejection import UNKNOWN

log = logging.getLogger(__name__)

SITE_SEPARATOR = "/"


def with_examples(record: Record, examples: Iterable[Example]) -> Record:
    """Replace the record's clips. New classes come last, and emptied ones keep their place.

    A task that loses every clip keeps its place too, since methods number their parts by task.
    """
    clips: dict[str, list[LearnedClip]] = defaultdict(list)
    for label, clip in examples:
        clips[label].append(clip)
    entries = [*record.classes, *(ClassRecord(name=n) for n in sorted(clips.keys() - record.names))]
    classes = tuple(e.model_copy(update={"clips": tuple(clips[e.name])}) for e in entries)
    after = record.changed(classes=classes)

    change, names = Counter(clip.task for _, clip in after.examples), defaultdict(set)
    change.subtract(clip.task for _, clip in record.examples)
    for label, clip in after.examples:
        names[clip.task].add(label)
    tasks = []
    for number, task in enumerate(record.tasks):
        own = names[number] | (names[None] & set(task.classes))
        tasks.append(TaskInfo(tuple(sorted(own)), task.clips + change[number] if own else 0))
    return after.changed(tasks=tuple(tasks))


def plain_names(group: str) -> list[str]:
    """List a group's name, and the names that it had before merging put sites in front of it."""
    parts = group.split(SITE_SEPARATOR)
    return [SITE_SEPARATOR.join(parts[start:]) for start in range(len(parts))]


def is_sites_name_for(group: str, plain: str) -> bool:
    return group.endswith(SITE_SEPARATOR + plain)


def groups_meant(record: Record, data: DataSet) -> list[str]:
    """Return the model's name for each clip's group, which a merge may have put a site before.

    A site's list has the plain name. It tells its site only by a clip that the model knows.
    """
    had = {clip.short_hash: clip.group for _, clip in record.examples if clip.group}
    meant = {
        group: former
        for full, group in zip(data.hashes, data.groups, strict=True)
        if group and is_sites_name_for(former := had.get(full[:CLIP_DIGITS], ""), group)
    }
    known = set(had.values())
    for group in sorted(set(data.groups) - {"", *meant, *known}):
        if namesakes := sorted(each for each in known if is_sites_name_for(each, group)):
            raise DataError(
                f"merged sites have a group {group!r}.",
                f"Say in its group column which one it is, {listed(map(repr, namesakes))}, or "
                "give it a new name.",
                input=data.source,
            )
    return [meant.get(group, group) for group in data.groups]


def with_groups(record: Record, given: Iterable[tuple[str, str | None]]) -> Record:
    """Note the groups that are given for clips' hashes, also of clips that were learned before.

    A clip has one group, under all of its labels: the first given, or else the one that it had.
    """
    groups: dict[str, str] = {}
    dropped: dict[tuple[str, str], set[str]] = defaultdict(set)
    for full, group in [*given, *((clip.hash, clip.group) for _, clip in record.examples)]:
        if group and (first := groups.setdefault(full[:CLIP_DIGITS], group)) != group:
            dropped[first, group].add(full[:CLIP_DIGITS])
    for (first, other), clips in dropped.items():
        log.warning(
            "The groups %r and %r share %s. A clip has one group, so only %r has them now.",
            *(first, other, counted(len(clips), "clip"), first),
        )
    return record.with_notes(lambda _, clip: clip._replace(group=groups.get(clip.short_hash)))


def with_checksums(record: Record, task: FeatureSet) -> Record:
    """Note how to tell the last task's features again, so that its clips can be taken out."""
    rows = {key: row for row, key in enumerate(zip(task.labels, task.hashes, strict=True))}
    views = task.views.shape[1]
    flip = bool(views) and record.source.settings.flip

    def noted(label: str, clip: LearnedClip) -> LearnedClip:
        if (row := rows.get((label, clip.hash))) is None:
            return clip
        sign = checksum(task.all_views(row))
        return clip._replace(views=views, flip=flip, checksum=sign, rounded=True)

    return record.with_notes(noted)


def without_former_names(entry: ClassRecord, *names: str) -> ClassRecord:
    """Drop former names from a class, since a name belongs to the last class that had it."""
    return entry.model_copy(update={"former": tuple(n for n in entry.former if n not in names)})


def known_label(record: Record, name: str) -> int:
    if (name := class_name(name)) not in record.names:
        raise not_in_model("class", name, record.names)
    return record.names.index(name)


def not_in_model(kind: str, name: str, known: Iterable[str]) -> DataError:
    guess = "".join(f" Did you mean {m!r}?" for m in difflib.get_close_matches(name, known, 1))
    return DataError(
        f"The model has no {kind} {name!r}.{guess}", Remedy("{} lists them.", Command("info"))
    )


def warn_of_names(new: Iterable[str], known: Iterable[str]) -> None:
    for name, other in lookalikes(new := list(new), known):
        log.warning("The new name %r differs from %r only in case or separators.", name, other)
    if UNKNOWN in new:
        log.warning("A class called %r reads like a rejection, except in JSON.", UNKNOWN)


def examples_with_ids(record: Record, ids: Iterable[str]) -> list[Example]:
    """Find clips by the ids that `Learner.clips` gives."""
    wanted, examples = {each.strip().lower() for each in ids}, record.examples
    if unknown := sorted(wanted - {clip.short_hash for _, clip in examples}):
        raise DataError(
            f"The model has no clip with the id {listed(map(repr, unknown))}.",
            Remedy("{} lists them.", Command("clips")),
            "Nothing was changed.",
        )
    return [example for example in examples if example.clip.short_hash in wanted]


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
            "%r is learned as a new class, though %r had that name. %s",
            *(old, new),
            Remedy(
                "If they are the same, join them with {}.", Command("rename", Option("merge", True))
            ),
        )
    return data


def _former_names(record: Record, data: DataSet) -> dict[str, str]:
    used = set(data.labels)
    return {old: new for old, new in record.renames.items() if old in used}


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
    for split, full, name, label in sorted(rows, key=lambda row: row[0] in HELD_OUT_SPLITS):
        if full and label and split not in HELD_OUT_SPLITS:
            first.setdefault(full, (name, label))
        if label and (other := first.get(full)) and other[1] != label:
            same = "also" if name == other[0] else f"the same clip as {name}, which is"
            conflicts.append(f"{other[0]} is {other[1]!r}, and {same} {label!r}")
    if conflicts:
        raise DataError(
            f"it gives {counted(len(conflicts), 'clip')} a second label: {listed(conflicts, 3)}.",
            "Keep the right one of each.",
            Remedy("{} lists them all.", Command("check")),
            "Nothing was changed.",
            input=data.source,
        )


def new_rows(record: Record, data: DataSet, void: Iterable[str]) -> list[int]:
    """List the rows that are new, but for the `void` short hashes. An unreadable clip is new."""
    seen, rows = {*void, *(clip.short_hash for _, clip in record.examples)}, []
    for row, full in enumerate(data.hashes):
        if not full or full[:CLIP_DIGITS] not in seen:
            rows.append(row)
        seen.add(full[:CLIP_DIGITS])
    return rows


def learned_before(record: Record, data: DataSet) -> int:
    """Count the clips that the model has already learned, under any label."""
    seen = {clip for entry in record.classes for clip in entry.short_hashes}
    return sum(clip[:CLIP_DIGITS] in seen for clip in data.hashes)
