"""What systems and programs leave among a user's clips."""

from pathlib import Path

CLUTTER = {
    *("__macosx", ".ipynb_checkpoints", "__pycache__"),
    *("@eadir", "$recycle.bin", "system volume information"),
}
# Files that lie beside videos. Any other file is tried, so that no video is dropped in silence.
SIDECAR_SUFFIXES = {
    *(".txt", ".md", ".rst", ".pdf", ".doc", ".docx", ".xls", ".xlsx", ".csv", ".tsv", ".log"),
    *(".json", ".jsonl", ".xml", ".yaml", ".yml", ".toml", ".ini", ".db", ".npy", ".npz"),
    *(".srt", ".vtt", ".ass", ".nfo", ".xmp", ".aae", ".thm", ".lrv", ".py", ".ipynb", ".sh"),
}
SIDECAR_NAMES = {"readme", "license", "licence", "n_frames", "icon\r"}


def is_hidden(name: str) -> bool:
    """For an entry that is come upon in a folder."""
    return name.startswith(".") or name.lower() in CLUTTER


def is_sidecar(path: Path) -> bool:
    return path.name.lower() in SIDECAR_NAMES or path.suffix.lower() in SIDECAR_SUFFIXES


def is_clutter(path: Path) -> bool:
    """For a path that is spelt out, which may well lead through a folder such as ~/.cache."""
    in_clutter = not CLUTTER.isdisjoint(map(str.lower, path.parts))
    return in_clutter or (path.name.startswith(".") and not path.is_dir())


def is_model(folder: Path) -> bool:
    """Tell a reelkeep model from a folder of clips."""
    return (folder / "model.json").is_file() and (folder / "snapshots").is_dir()
