"""Opening whatever a user gives as data, as a set of clips or of features.

The readers of lists, exports and feature files are imported only for such a file.
"""

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar, cast

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import DataError, Option, Remedy
from reelkeep.core.text import listed
from reelkeep.data.clips import Clip, ClipSet, class_name, paths_and_arrays
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.folders import (
    EXPORT_SUFFIXES,
    LIST_SUFFIXES,
    find_clips,
    is_clutter,
    is_hidden,
    is_model,
    possible_exports,
    read_class_folders,
)
from reelkeep.data.reading import AS_IT_IS, PathLike, Reading

log = logging.getLogger(__name__)

Inputs = PathLike | Pixels | Iterable[PathLike | Pixels]
DataSet = ClipSet | FeatureSet
Data = PathLike | Mapping[str, Inputs] | DataSet
EitherSet = TypeVar("EitherSet", bound=DataSet)

MOST_FILES_TRIED = 50
KINDS = (
    "a folder of class folders, a list file (.csv, .tsv, .txt), a labelling tool's export "
    "(.json, .xml, .eaf) or a feature file (.npz)"
)
SPREADSHEET = "this is a spreadsheet, which is not read.", "Save it as CSV, and give that instead."
# The cause and the remedy for files that are often taken for data, by their extension.
UNREAD_KINDS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods", ".numbers"], SPREADSHEET),
    ".boris": (
        "this is a BORIS project, which is not read.",
        "Export its aggregated events as TSV.",
    ),
    ".aup3": ("this is an Audacity project, which is not read.", "Export its labels as text."),
    ".pfsx": ("this holds ELAN's preferences.", "Give the .eaf file beside it instead."),
}


def open_data(data: Data, need_labels: bool = True, reading: Reading = AS_IT_IS) -> DataSet:
    """Open labelled data: one of the `KINDS`, or clips by class name."""
    if isinstance(data, DataSet | Mapping):
        _refuse_options("The data", reading)
        return data if isinstance(data, DataSet) else _from_mapping(data)
    if not isinstance(data, str | os.PathLike):
        raise DataError(f"Data is a path or {{class: [clips]}}, not a {type(data).__name__}.")
    path = Path(data)
    if not path.exists():
        raise DataError("no such file or folder.", f"Give {KINDS}.", input=path)
    _refuse_model(path)
    found = _in_folder(path, reading) if path.is_dir() else _listed(path, reading=reading)
    if found is None:
        raise DataError(f"this is not {KINDS}.", input=path)
    if not len(found):
        raise DataError("no clips found.", f"Give {KINDS}.", input=path)
    if not any(found.labels):
        if not need_labels:
            return open_inputs(path)[0] if path.is_dir() else found
        if isinstance(found, ClipSet) and all(clip.is_range for clip in found.clips):
            raise DataError(
                "each row is read as a path with a start and end, which leaves no label.",
                "Give each clip one label, and name the columns in a header.",
                input=path,
            )
        remedy = "Put each class's clips in a folder of its name" if path.is_dir() else "Add them"
        raise DataError("these clips have no labels.", f"{remedy}.", input=path)
    return found


def open_inputs(inputs: Inputs, reading: Reading = AS_IT_IS) -> list[DataSet]:
    """Open the inputs to predict, in the order given: files, folders, lists and frame arrays."""
    sets: list[DataSet] = []
    for given in paths_and_arrays(inputs, "frames"):
        if isinstance(given, Clip):
            found: DataSet = ClipSet(given.name, (given,))
        else:
            found = open_data(given, False, reading) if reading.given else _open_input(given)
        if sets and isinstance(found, ClipSet) and isinstance(sets[-1], ClipSet):
            sets[-1] = ClipSet("the inputs", sets[-1].clips + found.clips)
        else:
            sets.append(found)
    return sets


def take_split(data: EitherSet, split: str) -> EitherSet:
    """Return the clips of one split, or all clips if the data has no splits."""
    present = sorted(set(data.splits) - {""})
    if not present:
        return data
    if split not in present:
        raise DataError(f"no {split} clips, only {' and '.join(present)}.", input=data.source)
    rows = [row for row, name in enumerate(data.splits) if name == split]
    return cast(EitherSet, data.select(rows))


def _open_input(path: Path) -> DataSet:
    _refuse_model(path)
    found = _listed(path, partly_labelled=True) if path.is_file() else None
    if found is None:
        found = ClipSet(str(path), tuple(_clips_at(path)))
    if not len(found):
        raise DataError("no clips found.", input=path)
    return found


def _refuse_model(path: Path) -> None:
    with suppress(OSError):  # The cause is reported when the clips are read.
        if is_model(path):
            raise DataError("this is a model, not data.", f"Give {KINDS}.", input=path)


def _in_folder(folder: Path, reading: Reading) -> ClipSet:
    """Read class folders, unless there are none or the options are those for exports."""
    clips = [] if reading.given else read_class_folders(folder)
    if any(clip.label for clip in clips):
        _warn_of_stray_export(folder)
    else:
        from reelkeep.data.labelling.exports import read_exports

        if exported := read_exports(folder, reading):
            return _labelled(folder, exported, reading)
    _refuse_options(folder, reading)
    return ClipSet(str(folder), tuple(clips))


def _warn_of_stray_export(folder: Path) -> None:
    if not (nearby := list(islice(possible_exports(folder, depth=2), MOST_FILES_TRIED))):
        return
    from reelkeep.data.labelling.files import looks_like_export

    if stray := next(filter(looks_like_export, nearby), None):
        log.warning(
            "%s is not read, and the folders' names are taken for the classes. %s",
            stray,
            Remedy("To read the exports instead, give {}.", Option("videos", str(folder))),
        )


def _listed(
    path: Path, partly_labelled: bool = False, reading: Reading = AS_IT_IS
) -> DataSet | None:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        from reelkeep.data.feature_files import read_feature_file

        _refuse_options(path, reading)
        return read_feature_file(path)
    if suffix in UNREAD_KINDS:
        raise DataError(*UNREAD_KINDS[suffix], input=path)
    if suffix not in LIST_SUFFIXES | EXPORT_SUFFIXES:
        return None
    from reelkeep.data.labelling.exports import read_exports
    from reelkeep.data.labelling.files import looks_like_export, refuse_unread_export
    from reelkeep.data.lists.reader import read_list

    refuse_unread_export(path, reading)
    if looks_like_export(path) or (suffix in EXPORT_SUFFIXES and not partly_labelled):
        return _labelled(path, read_exports(path, reading), reading)
    if suffix not in LIST_SUFFIXES:
        return None
    if reading.tier is not None:
        raise DataError("a list has no tiers.", Remedy("Leave out {}.", Option("tier")), input=path)
    clips = read_list(path, partly_labelled, reading.folder, reading.fps)
    has_labels = any(clip.label for clip in clips) and not partly_labelled
    return _labelled(path, clips, reading) if has_labels else ClipSet(str(path), tuple(clips))


def _labelled(source: Path, clips: list[Clip], reading: Reading) -> ClipSet:
    """Label the gaps if that is asked, or else leave out the recordings that have no label."""
    if reading.gaps is not None:
        from reelkeep.data.gaps import with_gaps

        filled = with_gaps(clips, label := class_name(reading.gaps), reading.whole_gaps)
        return ClipSet(str(source), tuple(filled), background=label)
    labelled = {clip.path for clip in clips if clip.label}
    if idle := {clip.path.name: None for clip in clips if clip.path not in labelled}:
        log.warning(
            "%s: nothing is labelled in %s. %s",
            source,
            listed(idle, 3),
            Remedy("Only {} uses it.", Option("gaps")),
        )
    return ClipSet(str(source), tuple(clip for clip in clips if clip.label))


def _refuse_options(source: object, reading: Reading) -> None:
    if given := reading.given:
        raise DataError(
            f"{source} is neither a list nor a labelling tool's export.",
            Remedy(f"Leave out {' and '.join(['{}'] * len(given))}.", *given),
        )


def _from_mapping(data: Mapping[str, Inputs]) -> ClipSet:
    clips: list[Clip] = []
    for name, inputs in data.items():
        label = class_name(str(name))
        if not label:
            raise DataError("A class name is empty.")
        given = paths_and_arrays(inputs, label)
        # A mapping is often built from a folder listing, which includes hidden files and clutter.
        if is_hidden(label) and all(
            isinstance(p, Path) and label in (p.name, p.parent.name) for p in given
        ):
            continue
        wanted = (each for each in given if isinstance(each, Clip) or not is_clutter(each))
        found = [replace(clip, label=label) for each in wanted for clip in _clips_at(each)]
        if not found:
            raise DataError(f"The class {label!r} has no clips.")
        clips += found
    if not clips:
        raise DataError("No classes were given.")
    return ClipSet("the given clips", tuple(clips))


def _clips_at(path: Path | Clip) -> list[Clip]:
    if isinstance(path, Clip):
        return [path]
    if not path.is_dir():
        return [Clip(path)]
    return list(find_clips(path)) or [Clip(path, fault="a folder with no clips in it")]
