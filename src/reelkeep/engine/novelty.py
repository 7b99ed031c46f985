"""Telling new clips from those that a model has learned."""

import logging
from collections import Counter

from reelkeep.core.text import counted
from reelkeep.data.sources import DataSet
from reelkeep.storage.snapshot import HASH_DIGITS, Record

log = logging.getLogger(__name__)


def new_rows(record: Record, data: DataSet) -> list[int]:
    """The rows whose content is new to their class. A clip that cannot be read counts as new."""
    seen = {(entry.name, clip) for entry in record.classes for clip in entry.clips}
    first_label = {clip: entry.name for entry in record.classes for clip in entry.clips}
    rows: list[int] = []
    clashes: Counter[tuple[str, str]] = Counter()
    for row, (label, full_hash) in enumerate(zip(data.labels, data.hashes, strict=True)):
        clip = full_hash[:HASH_DIGITS]
        if clip:
            if (label, clip) in seen:
                continue
            seen.add((label, clip))
            if first_label.setdefault(clip, label) != label:
                clashes[first_label[clip], label] += 1
        rows.append(row)
    for (first, second), count in clashes.items():
        log.warning("%r and %r share %s, learned as both.", first, second, counted(count, "clip"))
    return rows


def learned_before(record: Record, data: DataSet) -> int:
    """How many of these clips the model has learned, under any label."""
    seen = {clip for entry in record.classes for clip in entry.clips}
    return sum(clip[:HASH_DIGITS] in seen for clip in data.hashes)
