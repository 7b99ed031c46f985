"""A model's record of its clips: what is noted of each, and what its tasks then count."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable

from reelkeep.core.digests import CLIP_DIGITS
from reelkeep.core.errors import DataError
from reelkeep.core.results import TaskInfo
from reelkeep.core.text import counted, listed
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.recall import checksum
from reelkeep.storage.snapshot import ClassRecord, LearnedClip, Lesson, Record

log = logging.getLogger(__name__)

SITE_SEPARATOR = "/"


def with_lessons(record: Record, lessons: Iterable[Lesson]) -> Record:
    """Replace the record's clips. New classes come last, and emptied ones keep their place.

    A task that loses every clip keeps its place too, since methods number their parts by task.
    """
    clips: dict[str, list[LearnedClip]] = defaultdict(list)
    for label, clip in lessons:
        clips[label].append(clip)
    entries = [*record.classes, *(ClassRecord(name=n) for n in sorted(clips.keys() - record.names))]
    classes = tuple(e.model_copy(update={"clips": tuple(clips[e.name])}) for e in entries)
    after = record.changed(classes=classes)

    change, names = Counter(clip.task for _, clip in after.lessons), defaultdict(set)
    change.subtract(clip.task for _, clip in record.lessons)
    for label, clip in after.lessons:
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
    had = {clip.short_hash: clip.group for _, clip in record.lessons if clip.group}
    meant = {
        group: former
        for full, group in zip(data.hashes, data.groups, strict=True)
        if group and is_sites_name_for(former := had.get(full[:CLIP_DIGITS], ""), group)
    }
    known = set(had.values())
    for group in sorted(set(data.groups) - {"", *meant, *known}):
        if namesakes := sorted(each for each in known if is_sites_name_for(each, group)):
            raise DataError(
                f"{data.source}: merged sites have a group {group!r}. Say in its group column "
                f"which one it is, {listed(map(repr, namesakes))}, or give it a new name."
            )
    return [meant.get(group, group) for group in data.groups]


def with_groups(record: Record, given: Iterable[tuple[str, str | None]]) -> Record:
    """Note the groups that are given for clips' hashes, also of clips that were learned before.

    A clip has one group, under all of its labels: the first given, or else the one that it had.
    """
    groups: dict[str, str] = {}
    dropped: dict[tuple[str, str], set[str]] = defaultdict(set)
    for full, group in [*given, *((clip.hash, clip.group) for _, clip in record.lessons)]:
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
