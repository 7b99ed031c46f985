"""vCLIMB's split files: pickles of {split: [{class: [entry, ...]}, ...]}, one dict per task."""

import pickle
from pathlib import Path
from typing import NoReturn

from pydantic import BaseModel, FiniteFloat

from reelkeep.core.errors import DataError
from reelkeep.data.clips import class_name
from reelkeep.data.lists.tables import require_list_size
from reelkeep.research.datasets.activitynet import span
from reelkeep.research.datasets.annotations import REMEDY, UCF_CLIP, Entry, Listing, checked, stem

PATTERN = r".*\.(pkl|pickle)"


class _Segment(BaseModel):
    filename: str
    t_start: FiniteFloat
    t_end: FiniteFloat
    video_duration: FiniteFloat | None = None


class _PlainUnpickler(pickle.Unpickler):
    """Without globals, a pickle can build only plain containers, text and numbers."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and code is never loaded")


def read(path: Path) -> tuple[str, Listing]:
    """Return the name of the data set that the file is for, and its listing."""
    splits = checked(path, _load(path), dict[str, list[dict[str, list[str | _Segment]]]])
    train = splits.get("train", [])
    first = next((clips[0] for task in train for clips in task.values() if clips), None)
    if first is None:
        raise DataError("not a vCLIMB split file: it has no train clips.", REMEDY, input=path)
    if isinstance(first, _Segment):
        dataset, scored = "activitynet", "val"
    elif UCF_CLIP.fullmatch(stem(first)):
        dataset, scored = "ucf101", "test"
    else:
        dataset, scored = "kinetics400", "test" if splits.get("test") else "val"
    if not splits.get(scored):
        raise DataError(f"it has no {scored} split, which vCLIMB scores.", REMEDY, input=path)

    tasks = tuple(tuple(map(class_name, task)) for task in train)
    classes = tuple(name for task in tasks for name in task)
    entries = tuple(
        _entry(clip, class_name(label), split)
        for split, parts in (("train", train), ("test", splits[scored]))
        for task in parts
        for label, clips in task.items()
        for clip in clips
    )
    if len(set(classes)) < len(classes) or {entry.label for entry in entries} - set(classes):
        raise DataError("each class must be in exactly one train task.", REMEDY, input=path)
    return dataset, Listing((path,), classes, entries, tasks=tasks)


def _load(path: Path) -> object:
    require_list_size(path)
    with path.open("rb") as file:
        try:
            return _PlainUnpickler(file).load()
        except Exception as error:  # A damaged pickle may raise nearly anything.
            raise DataError(f"not a vCLIMB split file: {error}.", REMEDY, input=path) from None


def _entry(clip: str | _Segment, label: str, split: str) -> Entry:
    if isinstance(clip, str):
        return Entry(stem(clip), label, split)
    times = span(clip.t_start, clip.t_end, clip.video_duration)
    return Entry(stem(clip.filename), label, split, times)
