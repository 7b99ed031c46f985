"""Forgetting and renaming classes."""

import difflib
from collections.abc import Mapping

from reelkeep.core.errors import DataError
from reelkeep.core.results import TaskInfo
from reelkeep.data.clips import class_name
from reelkeep.engine.familiarity import Familiarity
from reelkeep.storage.snapshot import FAMILIARITY, Record, Snapshot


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
        raise DataError(f"{name!r} is the model's last class. Delete the model's folder instead.")
    method = restore(snapshot, device)
    method.forget(label)
    familiarity = Familiarity.of(snapshot).without_class(label)
    record = record.changed(
        classes=record.classes[:label] + record.classes[label + 1 :],
        tasks=_tasks_with(record, {record.names[label]: None}),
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
    classes = list(record.classes)
    classes[label] = classes[label].model_copy(update={"name": new})
    tasks = _tasks_with(record, {record.names[label]: new})
    return snapshot.changed(classes=tuple(classes), tasks=tasks)


def _tasks_with(record: Record, changes: Mapping[str, str | None]) -> tuple[TaskInfo, ...]:
    """A task that loses every class keeps its place, since methods number their parts by task."""
    tasks = []
    for task in record.tasks:
        names = sorted(filter(None, (changes.get(name, name) for name in task.classes)))
        tasks.append(TaskInfo(tuple(names), task.clips if names else 0))
    return tuple(tasks)
