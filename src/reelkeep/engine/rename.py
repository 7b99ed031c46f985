"""Rename a class."""

from reelkeep.core.errors import DataError
from reelkeep.core.results import TaskInfo
from reelkeep.data.clips import class_name
from reelkeep.engine.ledger import without_former_names
from reelkeep.engine.match import known_label, warn_of_names
from reelkeep.storage.snapshot import Snapshot


def renamed(snapshot: Snapshot, old: str, new: str) -> Snapshot:
    record, new = snapshot.record, class_name(new)
    label = known_label(record, old)
    if not new:
        raise DataError("A class name is empty.")
    if new in record.names:
        raise DataError(
            f"The model has a class {new!r} already. To join two classes, give the clips of one "
            "under the other's name to `learn --relabel`."
        )
    old = record.names[label]
    warn_of_names([new], set(record.names) - {old})
    classes = [without_former_names(entry, old, new) for entry in record.classes]
    former = (*classes[label].former, old)
    classes[label] = classes[label].model_copy(update={"name": new, "former": former})
    tasks = tuple(
        TaskInfo(tuple(sorted(new if name == old else name for name in task.classes)), task.clips)
        for task in record.tasks
    )
    return snapshot.changed(classes=tuple(classes), tasks=tasks)
