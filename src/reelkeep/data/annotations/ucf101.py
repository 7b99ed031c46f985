"""UCF-101's classInd.txt and the lists of split 1."""

from reelkeep.core.errors import DataError
from reelkeep.data.annotations.files import REMEDY, Files, read_lines
from reelkeep.data.annotations.listing import Entry, Listing
from reelkeep.data.annotations.names import stem

LISTS = {"train": "trainlist01.txt", "test": "testlist01.txt"}


def read(files: Files) -> Listing | None:
    index = files.one("classInd.txt")
    lists = {split: path for split, name in LISTS.items() if (path := files.one(name))}
    if index is None:
        if not lists:
            return None
        raise DataError(f"{files.path}: no classInd.txt. Put it beside the lists.")
    # The order is not that of sorted(): Hammering comes before HammerThrow.
    numbered = read_lines(index, r"(\d+)\s+(\w+)", "1 ApplyEyeMakeup")
    classes = tuple(name for _, name in sorted(numbered, key=lambda row: int(row[0])))
    entries = []
    for split, path in lists.items():
        rows = read_lines(path, r"(\w+)[/\\]([\w.]+)(?:\s+\d+)?", "Biking/v_Biking_g01_c01.avi")
        for label, video in rows:
            if label not in classes:
                raise DataError(f"{path}: the class {label} is not in {index}. {REMEDY}")
            entries.append(Entry(stem(video), label, split))
    absent = {split: name for split, name in LISTS.items() if split not in lists}
    return Listing((index, *lists.values()), classes, tuple(entries), absent)
