"""A bench's tasks, clip counts and memory, worked out without video, downloads or torch."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from reelkeep.backbones.describe import known_geometry
from reelkeep.backbones.registry import DEFAULT_BACKBONE
from reelkeep.bench.fitting import fitted, shown_settings
from reelkeep.bench.material import SPLITS, Material, gather, holds_video
from reelkeep.bench.notes import take_notes
from reelkeep.bench.published import same_backbone
from reelkeep.bench.request import Entrant, Request
from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.needs import require_needs
from reelkeep.engine.origin import Origin
from reelkeep.engine.setup import method_settings
from reelkeep.memory.accounting import adapter_bytes
from reelkeep.storage.snapshot import Record

PLENTY = 10**6  # More clips a class than any memory keeps.


def make_plan(request: Request, data: Path | None) -> dict[str, Any]:
    """For the first method and seed. Counts are as listed; what is not known is None."""
    entrants, seed = request.entrants(holds_video(data)), request.chosen_seeds[0]
    material = gather(request, data)
    entrants = [each._replace(record=_fitted(each, material)) for each in entrants]
    variant, record, *_ = entrants[0]
    tasks: list[list[Any]]
    if request.protocol and material.listing is None:
        tasks = [[None] * size for size in request.protocol.sizes]
    else:
        tasks = material.listed_tasks(seed)
    counts = {split: material.counts(split) for split in SPLITS}
    counts["missing"] = Counter(e.label for e in material.missing) if material.data else None
    memory, doubt = _memory(record, tasks, counts["train"])
    notes = take_notes(material, entrants)
    notes.warnings.extend([doubt] if doubt else [])
    if backbone := _unchecked_backbone(material):
        notes.warnings.append(
            f"The features are {record.backbone}'s. A run is refused unless {backbone} has the "
            "same weights, which takes a download to check."
        )
    notes.tell()

    def clips(names: list[str]) -> dict[str, int | None]:
        return {k: None if c is None else sum(c[n] for n in names) for k, c in counts.items()}

    return {
        "protocol": request.protocol.name if request.protocol else None,
        "name": variant.name,
        "method": record.method,
        "preset": record.preset,
        "backbone": record.backbone,
        "seed": seed,
        "seeds": request.chosen_seeds,
        "metric": request.metric,
        "tasks": [{"classes": names, **clips(names)} for names in tasks],
        "clips": clips([name for names in tasks for name in names])
        | {"empty_segments": len(material.empty) if material.listing or material.data else None},
        "memory": asdict(memory) if memory else None,
        "published": request.published(variant, record),
        "settings": shown_settings(record, material.data),
        **asdict(notes),
    }


def _fitted(entrant: Entrant, material: Material) -> Record:
    """The record with its backbone and shape, as far as they can be known here."""
    request, data, record = material.request, material.data, entrant.record
    if isinstance(data, FeatureSet):
        named = None if _unchecked_backbone(material) else request.backbone
        return fitted(Origin(named, request.settings), record, data)
    backbone = entrant.backbone or DEFAULT_BACKBONE
    sizes = known_geometry(backbone)
    shape = FeatureShape(record.features.frames, sizes.width) if sizes else None
    record = record.changed(backbone=backbone, shape=shape)
    require_needs(record, data)
    return record


def _unchecked_backbone(material: Material) -> str | None:
    """--backbone, if only a download could tell whether it made the feature file."""
    data, backbone = material.data, material.request.backbone
    if not (backbone and isinstance(data, FeatureSet) and data.spec):
        return None
    at_hand = same_backbone(backbone, data.spec.backbone) or Path(backbone).is_dir()
    return None if at_hand else backbone


def _memory(
    record: Record, tasks: list[list[Any]], train: Counter[str] | None
) -> tuple[Memory | None, str | None]:
    """The memory after the last task, and what is in doubt about it."""
    settings, shape = method_settings(record), record.shape
    if shape is None:
        return None, f"Memory is not planned: the width of {record.backbone} needs a download."
    sizes = known_geometry(record.backbone) if record.backbone else None

    def planned(counts: list[list[int]]) -> Memory | None:
        if sizes is None:
            return settings.planned_memory(shape, counts)
        memory = settings.planned_memory_in(sizes, shape, counts)
        # Features from a file were made with their adapter elsewhere.
        if memory is None or not record.features.adapter or record.spec:
            return memory
        inner = record.features.bottleneck(sizes.width)
        adapter = adapter_bytes(sizes.width, inner, sizes.layers, shape.frames)
        return replace(memory, semantic=memory.semantic + adapter)

    if train is not None:
        return planned([[train[n] for n in task] for task in tasks]), None
    fewest, many, more = (
        planned([[clips] * len(task) for task in tasks]) for clips in (1, PLENTY, 2 * PLENTY)
    )
    if many != more:
        return None, f"Memory is not planned: that of {record.method} needs the train list."
    doubt = "Memory assumes that every class has enough train clips to fill its share."
    return many, doubt if many != fewest else None
