"""Folders of class folders, with or without train/ and test/ above them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from reelkeep.data.clips import SPLIT_NAMES, Clip, class_name
from reelkeep.video.frame_folder import is_image, natural_key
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
}
SIDECAR_NAMES = {"readme", "license", "licence", "n_frames", "icon\r"}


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


def read_class_folders(root: Path) -> list[Clip]:
    entries = _entries(root)
    folders = [entry for entry in entries if entry.is_dir()]
    splits = {f: SPLIT_NAMES[f.name.lower()] for f in folders if f.name.lower() in SPLIT_NAMES}
    if not splits or (len(splits) == 1 and _holds_clips_itself(*splits)):  # A class called "train".
        return list(_classes(root))
    for entry in entries:
        if entry not in splits and not is_image(entry):
            log.warning("%s: left out, because it lies outside the split folders", entry)
    return [
        replace(clip, split=split) for folder, split in splits.items() for clip in _classes(folder)
    ]


def find_clips(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Clip]:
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
    others = [entry for entry in entries if entry.is_dir() or not is_image(entry)]
    clips = [
        clip
        for entry in others
        for clip in (find_clips(entry, _above | {real}) if entry.is_dir() else [Clip(entry)])
    ]
    pictures = len(entries) - len(others)
    if pictures > 1 and clips and all(entry.is_dir() for entry in others):
        log.warning("%s: its own pictures are left out, because it has clips below it", folder)
    yield from clips or [Clip(folder)] * (pictures > 0)


def _holds_clips_itself(folder: Path) -> bool:
    return any(clip.path.parent == folder for clip in find_clips(folder))


def _classes(parent: Path) -> Iterator[Clip]:
    for entry in _entries(parent):
        if not entry.is_dir():
            if not is_image(entry):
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

    return sorted(filter(wanted, folder.iterdir()), key=natural_key)
