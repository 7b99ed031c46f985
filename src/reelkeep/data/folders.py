"""Finding the clips in folders: class folders, with or without train/ and test/ above them."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path
from typing import Literal

from reelkeep.core.errors import DataError
from reelkeep.core.text import listed
from reelkeep.data.clips import Clip, class_name
from reelkeep.data.splits import SplitName, paired_names, split_in, split_name, splits_among
from reelkeep.video.frame_folder import is_image, natural_key
from reelkeep.video.pictures import is_animation
from reelkeep.video.reader import unreadable

log = logging.getLogger(__name__)

CLUTTER = {
    *("__macosx", ".ipynb_checkpoints", "__pycache__"),
    *("@eadir", "$recycle.bin", "system volume information"),
}
# Files that often lie beside videos. Any other file is tried, so no video is silently dropped.
SIDECAR_SUFFIXES = {
    *(".txt", ".md", ".rst", ".pdf", ".doc", ".docx", ".xls", ".xlsx", ".csv", ".tsv", ".log"),
    *(".json", ".jsonl", ".xml", ".yaml", ".yml", ".toml", ".ini", ".db", ".npy", ".npz"),
    *(".srt", ".vtt", ".ass", ".nfo", ".xmp", ".aae", ".thm", ".lrv", ".py", ".ipynb", ".sh"),
    *(".pkl", ".pickle", ".mat", ".h5", ".hdf5", ".pt", ".pth", ".eaf", ".pfsx"),
    *(".boris", ".aup3", ".ods"),
}
SIDECAR_NAMES = {"readme", "license", "licence", "n_frames", "icon\r"}
LIST_SUFFIXES = {".csv", ".tsv", ".txt", ".list", ".lst"}
EXPORT_SUFFIXES = {".json", ".xml", ".eaf", ".zip"}
OUTSIDE_SPLITS = "outside its class's split folders; move it into one"
PROXY_SUFFIX = ".lrf"  # A drone's small copy of the video with the same name.
# Subfolders with such names sort a class's clips by person or session, and are no classes.
PERSON_OR_SESSION = re.compile(
    r"(p|s|op|person|participant|patient|operator|worker|user|actor|signer|sub|subj|subject"
    r"|session|ses|take|trial|day|cam|camera)[ _-]?\d+",
    re.IGNORECASE,
)


def read_class_folders(root: Path) -> list[Clip]:
    entries = _entries(root)
    folders = [entry for entry in entries if entry.is_dir()]
    if not (splits := _split_folders(root, folders)):
        clips = _with_inner_splits(root, _with_splits_in_names(list(_classes(root))))
        _warn_of_deeper_classes(root, clips)
        return clips
    for entry in _without_stills(entries):
        if entry not in splits:
            log.warning("%s: left out, because it lies outside the split folders", entry)
    clips = []
    for folder, split in splits.items():
        _warn_of_deeper_classes(folder, own := list(_classes(folder)))
        clips += (replace(clip, split=split) for clip in own)
    return clips


def find_clips(
    folder: Path, quiet: bool = False, _above: frozenset[Path] = frozenset()
) -> Iterator[Clip]:
    """Yield every clip in and below a folder. A folder of pictures and no videos is one clip."""
    real = folder.resolve()
    if real in _above:  # A symbolic link to a parent folder.
        return
    try:
        if is_model(folder):
            yield Clip(folder, fault="a reelkeep model, not clips; keep it outside the data")
            return
        entries = _entries(folder)
    except OSError as error:
        yield Clip(folder, fault=unreadable(folder, error).problem.cause)
        return
    others = _without_stills(entries)
    clips = [
        clip
        for entry in others
        for clip in (find_clips(entry, quiet, _above | {real}) if entry.is_dir() else [Clip(entry)])
    ]
    pictures = len(entries) - len(others)
    files = [entry for entry in others if not entry.is_dir()]
    # Fewer pictures are taken for the videos' thumbnails.
    if clips and pictures > 1 + 2 * len(files) and not quiet:
        cause = f"{files[0].name} is taken for a video" if files else "it has clips below it"
        log.warning("%s: its own pictures are left out, because %s", folder, cause)
    yield from clips or [Clip(folder)] * (pictures > 0)


def is_hidden(name: str) -> bool:
    """Return whether an entry found in a folder is a hidden file or system clutter."""
    return name.startswith(".") or name.lower() in CLUTTER


def is_sidecar(path: Path) -> bool:
    return path.name.lower() in SIDECAR_NAMES or path.suffix.lower() in SIDECAR_SUFFIXES


def is_clutter(path: Path) -> bool:
    """Return whether a path that the user listed is a hidden file or lies in system clutter.

    Hidden folders do not count, since a real clip may well lie below one such as ~/.cache.
    """
    in_clutter = not CLUTTER.isdisjoint(map(str.lower, path.parts))
    return in_clutter or (path.name.startswith(".") and not path.is_dir())


def is_model(folder: Path) -> bool:
    """Return whether a folder is a reelkeep model, as opposed to a folder of clips."""
    return (folder / "model.json").is_file() and (folder / "snapshots").is_dir()


def possible_exports(folder: Path, depth: int | None = None) -> Iterator[Path]:
    """Yield the files with an export's or a table's extension, at most `depth` folders down."""
    suffixes = EXPORT_SUFFIXES | LIST_SUFFIXES
    for name, inner, files in os.walk(folder):
        deeper = depth is None or len(Path(name).relative_to(folder).parts) < depth
        inner[:] = sorted(each for each in inner if deeper and not is_hidden(each))
        paths = (Path(name, each) for each in files if not is_hidden(each))
        yield from sorted((p for p in paths if p.suffix.lower() in suffixes), key=natural_key)


def _without_stills(entries: list[Path]) -> list[Path]:
    """Animations are kept. Among pictures alone, the first and last of each type speak for all."""
    pictures = {entry for entry in entries if is_image(entry) and not entry.is_dir()}
    if len(pictures) == len(entries):
        ends = ({entry.suffix: entry for entry in order} for order in (entries, entries[::-1]))
        if not any(is_animation(entry) for each in ends for entry in each.values()):
            return []
    return [entry for entry in entries if entry not in pictures or is_animation(entry)]


def _split_folders(root: Path, folders: list[Path]) -> dict[Path, str]:
    """Tell split folders from classes with names such as `train` or `weight_training`."""
    paired = paired_names(folder.name for folder in folders)
    named = {f: name for f in folders if (name := paired.get(f.name) or split_name(f.name))}
    if not named:
        return {}
    layouts = {folder: _layout(folder) for folder in folders}
    inside = {f: {e.name.casefold() for e in _entries(f)} for f in named if layouts[f] == "folders"}
    by_person = {f for f, names in inside.items() if all(map(PERSON_OR_SESSION.fullmatch, names))}
    others = {layout for folder, layout in layouts.items() if folder not in named} - {"empty"}
    # A number alone is weak evidence, since classes are numbered too: 01_assembly, 02_testing.
    numbered = {f for f, name in named.items() if name.form == "numbered"}
    sure = {f for f, name in named.items() if name.form == "plain"}
    numbered_splits = numbered & (inside.keys() - by_person)
    only_splits = not others and named.keys() == sure | numbered
    if only_splits or len({named[f].split for f in sure | numbered_splits}) > 1:
        sure |= numbered
    if len({named[f].split for f in sure}) > 1 or sure & inside.keys():
        classes = {name for folder in sure for name in inside.get(folder, ())}
        alike = {f for f, names in inside.items() if names & classes and f not in by_person}
        sure |= alike | numbered | {f for f in inside if f.name in paired}
        return {folder: name.split for folder, name in named.items() if folder in sure}
    twins = {folder for folder in named if folder.name in paired}
    if twins and twins == inside.keys() and not by_person and "folders" not in others:
        return {folder: named[folder].split for folder in inside}
    doubtful = {folder: names for folder, names in inside.items() if folder not in by_person}
    if twins & inside.keys() or numbered_splits or _look_like_splits(named, doubtful, not others):
        raise _unclear(root, (folder.name for folder in inside))
    return {}


def _look_like_splits(
    named: dict[Path, SplitName], subfolders: dict[Path, set[str]], alone: bool
) -> bool:
    """Splits share their subfolders' names. Beside other folders, they must be of two kinds."""
    if alone and len(named) == len(subfolders) == 1:
        return True
    return any(
        subfolders[one] & subfolders[other] and (alone or named[one].split != named[other].split)
        for one, other in combinations(subfolders, 2)
    )


def _unclear(root: Path, names: Iterable[str]) -> DataError:
    return DataError(
        f"it is unclear whether {listed(map(repr, names), 4)} names a split or a class, since "
        "such a name holds a split's word but says more, and its subfolders may be classes.",
        "Call a split's folder train, val or test, or give that folder itself. Put a class's "
        "clips directly in its folder, or name them in a list.",
        input=root,
    )


def _layout(folder: Path) -> Literal["clips", "folders", "empty"]:
    """Say whether a folder holds clips itself, or only in the folders below it."""
    clips = find_clips(folder, quiet=True)
    if (first := next(clips, None)) is None:
        return "empty"
    own = any(folder in (clip.path, clip.path.parent) for clip in chain([first], clips))
    return "clips" if own else "folders"


def _with_splits_in_names(clips: list[Clip]) -> list[Clip]:
    """Read wave_train and wave_test as the splits of one class, if all folders are named so."""
    labels = {clip.label for clip in clips if clip.label}
    paired = paired_names(labels)
    names = {label: name for label in labels if (name := paired.get(label) or split_name(label))}
    if len(names) < len(labels) or len(paired) <= len(labels) / 2:
        return clips
    if len({name.rest.casefold() for name in names.values()}) == 1:
        raise DataError(
            f"{listed(sorted(labels))} are splits with no class folders in them.",
            "Put each class's clips in a folder of its name, inside each split's folder.",
            input=clips[0].path.parent,
        )
    return [
        replace(clip, label=name.rest, split=name.split)
        if (name := names.get(clip.label))
        else clip
        for clip in clips
    ]


def _with_inner_splits(root: Path, clips: list[Clip]) -> list[Clip]:
    """Read wave/train and wave/test as splits, if at least two splits have such folders."""
    inner = ["".join(clip.path.relative_to(root).parts[1:-1][:1]) for clip in clips]
    named = splits_among(inner)
    worded = {name: split_in(name) for name in set(inner)}
    # If every clip lies in such a folder, and each class has them all, one split speaks for all.
    places = {(clip.label, name) for clip, name in zip(clips, inner, strict=True)}
    if all(worded.values()) and len(places) == len(worded) * len({c.label for c in clips}):
        if not named and len(set(worded.values())) > 1:
            raise DataError(
                f"it is unclear whether {listed(map(repr, sorted(worded)), 4)} are splits, since "
                "each class has them, but their names differ in more than the split's word.",
                "Call a split's folder train, val or test, or name the clips in a list.",
                input=root,
            )
        named = worded
    splits = [named.get(name, "") for name in inner]
    if len(set(splits) - {""}) < 2:
        return clips
    kept = []
    for clip, split in zip(clips, splits, strict=True):
        if split or clip.fault:
            kept.append(replace(clip, split=split))
        else:
            kept.append(replace(clip, split="train", fault=OUTSIDE_SPLITS))
    return kept


def _warn_of_deeper_classes(root: Path, clips: list[Clip]) -> None:
    """Warn if what was taken for a class looks like a folder that holds the class folders."""
    usable = [clip for clip in clips if not clip.fault]
    places = [clip.path.relative_to(root).parts[:-1] for clip in usable]
    if not places or not (usable[0].split or len({parts[0] for parts in places}) == 1):
        return
    depth = 2 if usable[0].split else 1
    inner = {parts[-1] for parts in places}
    if len(inner) > 1 and all(len(parts) > depth for parts in places):
        log.warning(
            "%s is taken for a class, but all its clips lie in subfolders (%s). If those are the "
            "classes, give the folder that holds them, or that holds their train and test folders.",
            root / places[0][0],
            listed(sorted(inner), 4),
        )


def _classes(parent: Path) -> Iterator[Clip]:
    for entry in _without_stills(_entries(parent)):
        if not entry.is_dir():
            yield Clip(entry, fault="not in a class folder; move it into one")
            continue
        clips = list(find_clips(entry))
        if not clips:
            log.warning("%s: no clips in this class folder", entry)
        for clip in clips:
            if clip.path == entry and not clip.fault:
                fault = "loose pictures in a class folder; give each clip's frames a folder in it"
                clip = replace(clip, fault=fault)
            yield replace(clip, label=class_name(entry.name))


def _entries(folder: Path) -> list[Path]:
    def wanted(entry: Path) -> bool:
        return not is_hidden(entry.name) and (entry.is_dir() or not is_sidecar(entry))

    entries = sorted(filter(wanted, folder.iterdir()), key=natural_key)
    stems = {e.stem for e in entries if e.suffix.lower() != PROXY_SUFFIX and not is_image(e)}
    return [e for e in entries if e.suffix.lower() != PROXY_SUFFIX or e.stem not in stems]
