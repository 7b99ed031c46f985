"""A model's files, and reading those of earlier format versions.

Each is named by its SHA-256, so it never changes and damage is detected.
"""

import hashlib
import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from reelkeep.core.errors import ModelError
from reelkeep.core.files import TEMPORARY_GLOB, atomic_write
from reelkeep.model.kept_features import KeptFeatures
from reelkeep.model.manifest import Digest, damaged
from reelkeep.model.model import Model
from reelkeep.model.record import Record

Json = dict[str, Any]
SUFFIXES = {"snapshots": ".json", "arrays": ".safetensors"}


class _Index(BaseModel):
    format_version: Literal[3] = 3
    record: Record
    parts: dict[str, Digest]
    kept_features: list[Digest] = []


def write_snapshot(folder: Path, model: Model) -> str:
    parts = {}
    for name, arrays in sorted(model.state.items()):
        content = safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()})
        parts[name] = _write(folder, "arrays", content).stem
    pieces = model.kept.write(folder / "arrays", partial(_write, folder, "arrays"))
    index = _Index(record=model.record, parts=parts, kept_features=pieces)
    return _write(folder, "snapshots", index.model_dump_json(indent=1).encode()).stem


def read_snapshot(folder: Path, digest: str) -> Model:
    index = _read_index(folder, digest)
    state = {
        name: safetensors.numpy.load(_read(folder, "arrays", part))
        for name, part in index.parts.items()
    }
    return replace(Model.of(index.record, state), kept=_kept(folder, index))


def read_record(folder: Path, digest: str) -> Record:
    return _read_index(folder, digest).record


def same_knowledge(folder: Path, first: str, second: str) -> bool:
    """Return whether two snapshots have the same classes and arrays, wherever their clips lay."""

    def knowledge(digest: str) -> object:
        index = _read_index(folder, digest)
        record = index.record.with_notes(
            lambda _, c: c._replace(name=None, place=None, origin=None)
        )
        return index.parts, record.classes, set(_kept(folder, index))

    return knowledge(first) == knowledge(second)


def delete_unnamed(folder: Path, keep: list[str]) -> None:
    """Delete reelkeep's files that none of the snapshots in `keep` needs."""
    named = set(keep)
    for index in (_read_index(folder, each) for each in keep):
        named.update(index.parts.values(), index.kept_features)
    for file in own_files(folder):
        if file.stem not in named:
            file.unlink(missing_ok=True)


def own_files(folder: Path) -> list[Path]:
    """List the snapshot files and half-written ones. Anything else in the folder is the user's."""
    files = list(folder.glob(TEMPORARY_GLOB))
    for kind, suffix in SUFFIXES.items():
        files += (folder / kind).glob(TEMPORARY_GLOB)
        files += (
            f for f in (folder / kind).glob(f"*{suffix}") if re.fullmatch("[0-9a-f]{64}", f.stem)
        )
    return files


def _path(folder: Path, kind: str, digest: str) -> Path:
    return folder / kind / (digest + SUFFIXES[kind])


def _kept(folder: Path, index: _Index) -> KeptFeatures:
    return KeptFeatures.in_files(_path(folder, "arrays", piece) for piece in index.kept_features)


def _write(folder: Path, kind: str, content: bytes) -> Path:
    path = _path(folder, kind, hashlib.sha256(content).hexdigest())
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(exist_ok=True)
        with atomic_write(path) as file:
            file.write(content)
    return path


def _read(folder: Path, kind: str, digest: str) -> bytes:
    name = f"{kind}/{digest}{SUFFIXES[kind]}"
    try:
        content = (folder / name).read_bytes()
    except FileNotFoundError:
        raise damaged(folder, f"{name} is missing") from None
    if kind == "snapshots":  # Git may have converted the line ends. It leaves binary files alone.
        content = content.replace(b"\r\n", b"\n")
    if hashlib.sha256(content).hexdigest() != digest:
        raise damaged(folder, f"{name} is cut off or was changed")
    return content


def _read_index(folder: Path, digest: str) -> _Index:
    content = json.loads(_read(folder, "snapshots", digest))
    try:
        return _Index.model_validate(_migrated(content))
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise ModelError(
            f"this reelkeep does not understand its {field}.", "Upgrade reelkeep.", input=folder
        ) from None


def _migrated(index: Json) -> Json:
    """Bring the content of a snapshot's JSON file up to the current format version, in memory."""
    if "format_version" not in index:
        index = _from_version_1(index)
    return _with_head_settings(_from_version_2(index) if index["format_version"] == 2 else index)


def _with_head_settings(index: Json) -> Json:
    """A trained head that does not say otherwise began at zero positions, and was not clipped."""
    record = index["record"]
    if "mean_frame" not in record["settings"] or ":" in record["method"]:
        return index
    settings = {"gradient_norm": 0.0, "first_positions": 0.0} | record["settings"]
    return index | {"record": record | {"settings": settings}}


def _from_version_2(index: Json) -> Json:
    """Version 2 kept features only if asked, and then as one part, which becomes one piece.

    It did not note under which name a clip was learned, so each clip gets all of its class's.
    """
    record, parts = dict(index["record"]), dict(index["parts"])
    kept = [parts.pop("reelkeep.features")] if "reelkeep.features" in parts else []
    record["keep_features"] = bool(kept)
    record["source"] = {key: value for key, value in record["source"].items() if key != "frozen"}
    record["classes"] = [
        entry | {"clips": [_clip(clip, entry["former"]) for clip in entry["clips"]]}
        for entry in record["classes"]
    ]
    return {"format_version": 3, "record": record, "parts": parts, "kept_features": kept}


def _clip(values: list[Any], former: list[str]) -> Json:
    fields = "hash", "task", "group", "seconds", "views", "flip", "checksum", "name", "place"
    return dict(zip(fields, values, strict=False)) | {"former_labels": former}


def _from_version_1(index: Json) -> Json:
    record = dict(index["record"])
    spec, shape = record.pop("spec", None), record.pop("shape", None)
    record["source"] = {
        "settings": record.pop("features"),
        "backbone": record.pop("backbone", None),
        "encoders": [spec] if spec else [],
        "streams": [shape] if shape else [],
        "text_weights": record.pop("text_weights", None),
    }
    tasks_of: dict[str, list[int]] = {}
    for number, task in enumerate(record["tasks"]):
        for name in task["classes"]:
            tasks_of.setdefault(name, []).append(number)
    record["classes"] = [_class(entry, tasks_of[entry["name"]]) for entry in record["classes"]]
    return index | {"format_version": 2, "record": record}


def _class(entry: Json, tasks: list[int]) -> Json:
    """Convert one class's entry from format version 1.

    Version 1 lists short hashes in the order of learning, and only the lengths that are known.
    `later` counts the clips that each task but the first added. The earliest models lack it, and
    then the clips of a class that came in several tasks cannot be assigned to them.
    """
    hashes, seconds, later = entry["clips"], entry.get("seconds", []), entry.get("later", {})
    numbers = [task for task in sorted(map(int, later)) for _ in range(later[str(task)])]
    first = tasks[0] if len(tasks) == 1 + len(later) else None
    matched = len(seconds) == len(hashes)
    columns = (
        hashes,
        [first] * (len(hashes) - len(numbers)) + numbers,
        [None] * len(hashes),
        seconds if matched else [None] * len(hashes),
    )
    return {
        "name": entry["name"],
        "clips": list(zip(*columns, strict=True)),
        "former": entry.get("former", []),
        "unmatched_seconds": [] if matched else seconds,
    }
