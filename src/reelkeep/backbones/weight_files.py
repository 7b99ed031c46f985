"""Which files in a backbone's folder hold its weights, and their hash."""

import hashlib
import re
from pathlib import Path

# Some publishers ship only the second kind. transformers reads it without running any code.
WEIGHT_PATTERNS = ["model*.safetensors", "pytorch_model*.bin"]
SHARD = re.compile(r"(model|pytorch_model)-\d+-of-(\d+)(\.\w+)")


def weight_sets(folder: Path) -> list[list[Path]]:
    """List each complete set of weight files. A new model takes the first.

    Other programs may add a second format or a variant (model.fp16.safetensors) to a shared cache,
    so a stored model must still be able to find the set that it was made with.
    """
    sets: list[list[Path]] = []
    for pattern in WEIGHT_PATTERNS:
        files = sorted(filter(Path.is_file, folder.glob(pattern)))
        whole = [file for file in files if file.name == pattern.replace("*", "")]
        shards = [file for file in files if SHARD.fullmatch(file.name)]
        shards = [] if _missing_shards(shards) else shards
        if loaded := whole or shards:
            sets += [files] if files == loaded else [files, loaded]
    return sets


def missing_weights(folder: Path) -> list[str]:
    """Name the files that the folder lacks for a complete set of weights."""
    if weight_sets(folder):
        return []
    shards = [file for file in sorted(folder.iterdir()) if SHARD.fullmatch(file.name)]
    return _missing_shards(shards) or ["model.safetensors"]


def weights_hash(files: list[Path]) -> str:
    hashes = list(map(_file_hash, files))
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def _missing_shards(shards: list[Path]) -> list[str]:
    if not (shards and (match := SHARD.fullmatch(shards[0].name))):
        return []
    stem, count, suffix = match.groups()
    names = [f"{stem}-{n + 1:0{len(count)}}-of-{count}{suffix}" for n in range(int(count))]
    names.append(f"{stem}{suffix}.index.json")
    return [name for name in names if not shards[0].with_name(name).is_file()]


def _file_hash(file: Path) -> str:
    blob = file.readlink() if file.is_symlink() else file
    if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name):
        return blob.name  # The hub's cache names a large file by its SHA-256.
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
