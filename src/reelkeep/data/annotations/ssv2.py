"""Something-Something-V2's JSON files, with or without their something-something-v2- prefix."""

from pydantic import BaseModel

from reelkeep.core.errors import DataError
from reelkeep.data.annotations.files import REMEDY, Files, read_json
from reelkeep.data.annotations.listing import Entry, Listing
from reelkeep.data.clips import class_name

PREFIX = "(something-something-v2-)?"
LISTS = {"train": "train.json", "test": "validation.json"}


class _Clip(BaseModel):
    id: str
    template: str


def read(files: Files) -> Listing | None:
    index = files.one(PREFIX + "labels.json")
    lists = {split: path for split, name in LISTS.items() if (path := files.one(PREFIX + name))}
    if index is None:
        if not lists:
            return None
        raise DataError(f"{files.path}: no labels.json. Put it beside the lists.")
    numbers = {class_name(name): n for name, n in read_json(index, dict[str, int]).items()}
    entries = []
    for split, path in lists.items():
        for clip in read_json(path, list[_Clip]):
            # The class is the template without brackets. A clip's "label" is a free caption.
            label = class_name(clip.template.replace("[", "").replace("]", ""))
            if label not in numbers:
                raise DataError(f"{path}: the class {label!r} is not in {index}. {REMEDY}")
            entries.append(Entry(clip.id, label, split))
    absent = {split: name for split, name in LISTS.items() if split not in lists}
    classes = tuple(sorted(numbers, key=numbers.__getitem__))
    return Listing((index, *lists.values()), classes, tuple(entries), absent)
