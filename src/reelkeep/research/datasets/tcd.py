"""The annotation files of the TCD benchmark's data sets: UCF-101, HMDB51 and SSv2 (split 1)."""

import re

from pydantic import BaseModel

from reelkeep.core.errors import DataError
from reelkeep.data.clips import class_name
from reelkeep.research.datasets.annotations import (
    REMEDY,
    Entry,
    Files,
    Listing,
    read_json,
    read_lines,
    stem,
)

UCF101_LISTS = {"train": "trainlist01.txt", "test": "testlist01.txt"}
HMDB51_ENDING = "_test_split1.txt"
HMDB51_SPLITS = {"1": "train", "2": "test"}  # 0 marks a clip that this split does not use.
SSV2_PREFIX = "(something-something-v2-)?"
SSV2_LISTS = {"train": "train.json", "test": "validation.json"}


def read_ucf101(files: Files) -> Listing | None:
    index = files.one("classInd.txt")
    lists = {split: path for split, name in UCF101_LISTS.items() if (path := files.one(name))}
    if index is None:
        if not lists:
            return None
        raise DataError("no classInd.txt.", "Put it beside the lists.", input=files.path)
    # The order is not that of sorted(): Hammering comes before HammerThrow.
    numbered = read_lines(index, r"(\d+)\s+(\w+)", "1 ApplyEyeMakeup")
    classes = tuple(name for _, name in sorted(numbered, key=lambda row: int(row[0])))
    entries = []
    for split, path in lists.items():
        rows = read_lines(path, r"(\w+)[/\\]([\w.]+)(?:\s+\d+)?", "Biking/v_Biking_g01_c01.avi")
        for label, video in rows:
            if label not in classes:
                raise DataError(f"the class {label} is not in {index}.", REMEDY, input=path)
            entries.append(Entry(stem(video), label, split))
    absent = {split: name for split, name in UCF101_LISTS.items() if split not in lists}
    return Listing((index, *lists.values()), classes, tuple(entries), absent)


def read_hmdb51(files: Files) -> Listing | None:
    # Sort by class name, not file name: climb comes before climb_stairs, but its file does not.
    classes = sorted({path.name[: -len(HMDB51_ENDING)] for path in files.all(f".+{HMDB51_ENDING}")})
    paths = {
        label: path for label in classes if (path := files.one(re.escape(label + HMDB51_ENDING)))
    }
    entries = [
        Entry(stem(video), class_name(label), HMDB51_SPLITS[mark])
        for label, path in paths.items()
        for video, mark in read_lines(path, r"(.+?\.\w+)\s+([012])", "clip.avi 1")
        if mark in HMDB51_SPLITS
    ]
    names = tuple(dict.fromkeys(map(class_name, classes)))
    return Listing(tuple(paths.values()), names, tuple(entries)) if classes else None


class _Ssv2Clip(BaseModel):
    id: str
    template: str


def read_ssv2(files: Files) -> Listing | None:
    index = files.one(SSV2_PREFIX + "labels.json")
    lists = {
        split: path for split, name in SSV2_LISTS.items() if (path := files.one(SSV2_PREFIX + name))
    }
    if index is None:
        if not lists:
            return None
        raise DataError("no labels.json.", "Put it beside the lists.", input=files.path)
    numbers = {class_name(name): n for name, n in read_json(index, dict[str, int]).items()}
    entries = []
    for split, path in lists.items():
        for clip in read_json(path, list[_Ssv2Clip]):
            # The class is the template without brackets. A clip's "label" is a free caption.
            label = class_name(clip.template.replace("[", "").replace("]", ""))
            if label not in numbers:
                raise DataError(f"the class {label!r} is not in {index}.", REMEDY, input=path)
            entries.append(Entry(clip.id, label, split))
    absent = {split: name for split, name in SSV2_LISTS.items() if split not in lists}
    classes = tuple(sorted(numbers, key=numbers.__getitem__))
    return Listing((index, *lists.values()), classes, tuple(entries), absent)
