"""A bench's tasks, clip counts and memory, worked out without video, downloads or torch."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from reelkeep.core.results import Memory
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.encoders.describe import known_geometry, known_shape, split_backbones
from reelkeep.encoders.registry import IMAGE_BACKBONE
from reelkeep.encoders.resolve import Asked
from reelkeep.model.configure import check_requirements
from reelkeep.model.record import Record
from reelkeep.model.registry import method_settings
from reelkeep.research.bench.dataset import SPLITS, BenchDataset, gather, holds_video
from reelkeep.research.bench.notes import take_notes
from reelkeep.research.bench.request import Entrant, Request, resolved, shown_settings
from reelkeep.research.memory import adapter_bytes
from reelkeep.research.paper.published import same_backbone

PLENTY = 10**6  # More clips per class than any memory keeps.


def make_plan(request: Request, data: Path | DataSet | None) -> dict[str, Any]:
    """Plan the first method and seed. Clip counts follow the annotations; unknowns are None."""
    entrants, seed = request.entrants(holds_video(data)), request.chosen_seeds[0]
    dataset = gather(request, data)
    entrants = [each._replace(record=_fitted(each, dataset)) for each in entrants]
    variant, record, *_ = entrants[0]
    tasks: list[list[Any]]
    if request.protocol and dataset.listing is None:
        tasks = [[None] * size for size in request.protocol.sizes]
    else:
        tasks = dataset.listed_tasks(seed)
    counts = {split: dataset.counts(split) for split in SPLITS}
    counts["missing"] = Counter(e.label for e in dataset.missing) if dataset.data else None
    memory, doubt = _memory(record, tasks, counts["train"])
    notes = take_notes(dataset, entrants)
    notes.warnings.extend([doubt] if doubt else [])
    if backbone := _unchecked_backbone(dataset):
        notes.warnings.append(
            f"The features are {record.source.backbone}'s. A run is refused unless {backbone} has "
            "the same weights, which takes a download to check."
        )
    notes.tell()

    def clips(names: list[str]) -> dict[str, int | None]:
        return {k: None if c is None else sum(c[n] for n in names) for k, c in counts.items()}

    return {
        "protocol": request.protocol.name if request.protocol else None,
        "name": variant.name,
        "method": record.method,
        "preset": record.preset,
        "backbone": record.source.backbone,
        "seed": seed,
        "seeds": request.chosen_seeds,
        "metric": request.metric,
        "tasks": [{"classes": names, **clips(names)} for names in tasks],
        "clips": clips([name for names in tasks for name in names])
        | {"empty_segments": len(dataset.empty) if dataset.listing or dataset.data else None},
        "memory": asdict(memory) if memory else None,
        "published": request.published(variant, record),
        "settings": shown_settings(record, dataset.data),
        **asdict(notes),
    }


def _fitted(entrant: Entrant, dataset: BenchDataset) -> Record:
    """Return the record with its backbone and feature shape, as far as they are known offline."""
    request, data, record = dataset.request, dataset.data, entrant.record
    if isinstance(data, FeatureSet):
        named = None if _unchecked_backbone(dataset) else request.backbone
        return resolved(record, Asked(named, request.asked_keys), data)
    backbone = entrant.backbone or record.source.backbone or IMAGE_BACKBONE
    shape = known_shape(backbone, record.source.settings)
    source = record.source.changed(backbone=backbone, streams=shape.streams if shape else ())
    check_requirements(record := record.changed(source=source), data)
    return record


def _unchecked_backbone(dataset: BenchDataset) -> str | None:
    """Return --backbone if only a download could tell whether it made the feature file."""
    data, backbone = dataset.data, dataset.request.backbone
    if not (backbone and isinstance(data, FeatureSet) and data.encoders):
        return None
    names = zip(split_backbones(backbone), data.encoders, strict=False)
    at_hand = all(same_backbone(name, spec.backbone) or Path(name).is_dir() for name, spec in names)
    return None if at_hand else backbone


def _memory(
    record: Record, tasks: list[list[Any]], train: Counter[str] | None
) -> tuple[Memory | None, str | None]:
    """Return the memory after the last task, and a warning if it is uncertain or unknown."""
    settings, shape = method_settings(record), record.source.shape
    if shape is None:
        return (
            None,
            f"Memory is not planned: the width of {record.source.backbone} needs a download.",
        )
    sizes = known_geometry(record.source.backbone) if record.source.backbone else None
    if sizes and record.source.settings.size:
        sizes = sizes._replace(side=record.source.settings.size)

    def planned(counts: list[list[int]]) -> Memory | None:
        if sizes is None:
            return settings.planned_memory(shape, counts)
        memory = settings.planned_memory_in(sizes, shape, counts)
        # Features from a file were made with their adapter elsewhere.
        if memory is None or not record.source.settings.adapter or record.source.encoders:
            return memory
        inner = record.source.settings.bottleneck(sizes.width)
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
