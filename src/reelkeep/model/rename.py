"""Rename a class, or join it to another."""

from reelkeep.core.errors import DataError
from reelkeep.core.results import TaskInfo
from reelkeep.data.clips import class_name
from reelkeep.encoders.source import FeatureSource
from reelkeep.model.clip_records import known_label, warn_of_names, without_former_names
from reelkeep.model.model import LearnedClip, Snapshot


def renamed(snapshot: Snapshot, source: FeatureSource, old: str, new: str, merge: bool) -> Snapshot:
    record, new = snapshot.record, class_name(new)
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

    snapshot = snapshot.with_record(record := record.with_notes(noted))
    if new in record.names:
        return _joined(snapshot, source, old, new)
    warn_of_names([new], set(record.names) - {old})
    classes = [without_former_names(entry, old, new) for entry in record.classes]
    former = (*classes[label].former, old)
    classes[label] = classes[label].model_copy(update={"name": new, "former": former})
    tasks = tuple(
        TaskInfo(tuple(sorted(new if name == old else name for name in task.classes)), task.clips)
        for task in record.tasks
    )
    return snapshot.changed(classes=tuple(classes), tasks=tasks)


def _joined(snapshot: Snapshot, source: FeatureSource, old: str, new: str) -> Snapshot:
    from reelkeep.model.edit import with_classes_joined
    from reelkeep.model.merge import counted_once
    from reelkeep.model.restore import require_additive

    require_additive(snapshot.record, "join classes")
    after = with_classes_joined(snapshot, old, new)
    remedy = "Both classes have these clips. First remove them, with `reelkeep forget --clips`."
    after = counted_once(after, source, remedy)
    gone = snapshot.record.classes[snapshot.record.names.index(old)]
    classes = [without_former_names(entry, old) for entry in after.record.classes]
    own = classes[label := after.record.names.index(new)]
    former, seconds = (
        (*own.former, *gone.former, old),
        own.unmatched_seconds + gone.unmatched_seconds,
    )
    classes[label] = own.model_copy(update={"former": former, "unmatched_seconds": seconds})
    return after.changed(classes=tuple(classes))
