"""HMDB51's CLASS_test_split1.txt files."""

import re

from reelkeep.data.annotations.files import Files, read_lines
from reelkeep.data.annotations.listing import Entry, Listing
from reelkeep.data.annotations.names import stem
from reelkeep.data.clips import class_name

ENDING = "_test_split1.txt"
SPLITS = {"1": "train", "2": "test"}  # 0 marks a clip that this split does not use.


def read(files: Files) -> Listing | None:
    # Names are sorted, not files: climb comes before climb_stairs, but its file does not.
    classes = sorted({path.name[: -len(ENDING)] for path in files.all(f".+{ENDING}")})
    paths = {label: path for label in classes if (path := files.one(re.escape(label + ENDING)))}
    entries = [
        Entry(stem(video), class_name(label), SPLITS[mark])
        for label, path in paths.items()
        for video, mark in read_lines(path, r"(.+?\.\w+)\s+([012])", "clip.avi 1")
        if mark in SPLITS
    ]
    names = tuple(dict.fromkeys(map(class_name, classes)))
    return Listing(tuple(paths.values()), names, tuple(entries)) if classes else None
