"""Edit a model: forget or rename a class."""

import difflib
from collections import Counter
from collections.abc import Iterator

from reelkeep.core.errors import DataError
from reelkeep.core.results import TaskInfo
from reelkeep.data.clips import class_name
from reelkeep.engine.match import warn_of_names
from reelkeep.engine.rejection import Familiarity
from reelkeep.storage.snapshot import FAMILIARITY, ClassRecord, Record, Snapshot


def known_label(record: Record, name: str) -> int:
    if (name := class_name(name)) not in record.names:
        guess = "".join(
            f" Did you mean {m!r}?" for m in difflib.get_close_matches(name, record.names, 1)
        )
        raise DataError(f"The model has no class {name!r}.{guess} `reelkeep info` lists them.")
    return record.names.index(name)


def without_class(snapshot: Snapshot, name: str, device: str) -> Snapshot:
    from reelkeep.engine.restore import restore, snapshot_of

    record = snapshot.record
    label = known_label(record, name)
    if len(record.classes) == 1:
        raise DataError(
            f"{name!r} is the model's last class, so the model is left as it was. Delete its "
            "folder instead."
        )
    gone, method = record.classes[label], restore(snapshot, device)
    method.forget(label)
    familiarity = Familiarity.of(snapshot).without_class(label)
    record = record.changed(
        classes=tuple(_without_former_names(e, gone.name) for e in record.classes if e is not gone),
        tasks=tuple(_tasks_without(record, gone)),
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
    old = record.names[label]
    warn_of_names([new], set(record.names) - {old})
    classes = [_without_former_names(entry, old, new) for entry in record.classes]
    former = (*classes[label].former, old)
    classes[label] = classes[label].model_copy(update={"name": new, "former": former})
    tasks = tuple(
        TaskInfo(tuple(sorted(new if name == old else name for name in task.classes)), task.clips)
        for task in record.tasks
    )
    return snapshot.changed(classes=tuple(classes), tasks=tasks)


def _without_former_names(entry: ClassRecord, *names: str) -> ClassRecord:
    """Drop former names from a class, since a name belongs to the last class that had it."""
    return entry.model_copy(update={"former": tuple(n for n in entry.former if n not in names)})


def _tasks_without(record: Record, entry: ClassRecord) -> Iterator[TaskInfo]:
    """A task that loses every class keeps its place, since methods number their parts by task."""
    lost = Counter(clip.task for clip in entry.clips)
    for number, task in enumerate(record.tasks):
        names = tuple(name for name in task.classes if name != entry.name)
        yield TaskInfo(names, task.clips - lost[number] if names else 0)
