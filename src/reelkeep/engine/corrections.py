"""Forgetting and renaming classes."""

import difflib
from collections.abc import Iterator

from reelkeep.core.errors import DataError
from reelkeep.core.results import TaskInfo
from reelkeep.data.clips import class_name
from reelkeep.engine.familiarity import Familiarity
from reelkeep.engine.naming import warn_of_names
from reelkeep.storage.snapshot import FAMILIARITY, ClassRecord, Record, Snapshot


def known_label(record: Record, name: str) -> int:
    if (name := class_name(name)) not in record.names:
        guess = "".join(
            f" Did you mean {m!r}?" for m in difflib.get_close_matches(name, record.names, 1)
        )
        raise DataError(f"The model has no class {name!r}.{guess} `reelkeep info` lists them.")
    return record.names.index(name)


def without_class(snapshot: Snapshot, name: str, device: str) -> Snapshot:
    from reelkeep.engine.steps import restore, snapshot_of

    record = snapshot.record
    label = known_label(record, name)
    if len(record.classes) == 1:
        raise DataError(
            f"{name!r} is the model's last class, so the model is left as it was. Delete its "
            "folder instead."
        )
    method = restore(snapshot, device)
    method.forget(label)
    familiarity = Familiarity.of(snapshot).without_class(label)
    record = record.changed(
        classes=record.classes[:label] + record.classes[label + 1 :],
        tasks=tuple(_tasks_without(record, record.classes[label])),
    )
    after = snapshot_of(method, record, snapshot)
    return Snapshot(after.record, after.state | {FAMILIARITY: familiarity.arrays()})


def renamed(snapshot: Snapshot, old: str, new: str) -> Snapshot:
    record, new = snapshot.record, class_name(new)
    label = known_label(record, old)
    if not new:
        raise DataError("A class name is empty.")
    if new in record.names:
        raise DataError(f"The model has a class {new!r} already. Classes cannot be merged.")
    old, classes = record.names[label], []
    warn_of_names([new], set(record.names) - {old})
    for entry in record.classes:  # A name leads to the last class that had it.
        former = tuple(name for name in entry.former if name not in (old, new))
        own = {"name": new, "former": (*former, old)} if entry.name == old else {"former": former}
        classes.append(entry.model_copy(update=own))
    tasks = tuple(
        TaskInfo(tuple(sorted(new if name == old else name for name in task.classes)), task.clips)
        for task in record.tasks
    )
    return snapshot.changed(classes=tuple(classes), tasks=tasks)


def _tasks_without(record: Record, entry: ClassRecord) -> Iterator[TaskInfo]:
    """A task that loses every class keeps its place, since methods number their parts by task."""
    first = len(entry.clips) - sum(entry.later.values())
    for number, task in enumerate(record.tasks):
        lost = entry.later.get(number, first) if entry.name in task.classes else 0
        names = tuple(name for name in task.classes if name != entry.name)
        yield TaskInfo(names, max(task.clips - lost, len(names)))
