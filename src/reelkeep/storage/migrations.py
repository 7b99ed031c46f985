"""Reading snapshots of earlier format versions. Loading one does not rewrite its files."""

from typing import Any

Json = dict[str, Any]


def migrated(index: Json) -> Json:
    """Bring the content of a snapshot's JSON file up to the current format version."""
    if "format_version" not in index:
        index = _from_version_1(index)
    return _from_version_2(index) if index["format_version"] == 2 else index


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
