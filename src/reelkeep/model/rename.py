"""Rename a class, or join it to another."""

from reelkeep.core.errors import DataError
from reelkeep.core.results import TaskInfo
from reelkeep.data.clips import class_name
from reelkeep.model.clip_records import known_label, warn_of_names, without_former_names
from reelkeep.model.edit import with_classes_joined
from reelkeep.model.merge import counted_once
from reelkeep.model.model import Model
from reelkeep.model.record import LearnedClip


def renamed(model: Model, old: str, new: str, merge: bool) -> Model:
    record, new = model.record, class_name(new)
    label = known_label(record, old)
    if not new:
        raise DataError("A class name is empty.")
    old = record.names[label]
    if new == old or (new in record.names and not merge):
        remedy = "" if new == old else f" To join {old!r} to it, give --merge."
        raise DataError(f"The model has a class {new!r} already.{remedy}")

    def noted(name: str, clip: LearnedClip) -> LearnedClip:
        names = tuple(dict.fromkeys([*clip.former_labels, old]))
        return clip._replace(former_labels=names) if name == old else clip

    model = model.with_record(record := record.with_notes(noted))
    if new in record.names:
        return _joined(model, old, new)
    warn_of_names([new], set(record.names) - {old})
    classes = [without_former_names(entry, old, new) for entry in record.classes]
    former = (*classes[label].former, old)
    classes[label] = classes[label].model_copy(update={"name": new, "former": former})
    tasks = tuple(
        TaskInfo(tuple(sorted(new if name == old else name for name in task.classes)), task.clips)
        for task in record.tasks
    )
    return model.changed(classes=tuple(classes), tasks=tasks)


def _joined(model: Model, old: str, new: str) -> Model:
    after = with_classes_joined(model, old, new)
    remedy = "Both classes have these clips. First remove them, with `reelkeep forget --clips`."
    after = counted_once(after, remedy)
    gone = model.record.classes[model.record.names.index(old)]
    classes = [without_former_names(entry, old) for entry in after.record.classes]
    own = classes[label := after.record.names.index(new)]
    former, seconds = (
        (*own.former, *gone.former, old),
        own.unmatched_seconds + gone.unmatched_seconds,
    )
    classes[label] = own.model_copy(update={"former": former, "unmatched_seconds": seconds})
    return after.changed(classes=tuple(classes))
