"""The clips that a bench works with, and the tasks that they form."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from reelkeep.core.errors import DataError
from reelkeep.data.feature_files import read_feature_file
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet, open_data
from reelkeep.research.bench.request import Request
from reelkeep.research.bench.schedule import (
    class_order,
    even_sizes,
    in_sizes,
    shuffled,
    split_tasks,
)
from reelkeep.research.datasets.annotations import Entry, Listing
from reelkeep.research.datasets.locate import locate_rows, locate_videos
from reelkeep.research.datasets.registry import DATASETS, read_annotations
from reelkeep.research.paper.protocols import Protocol

SPLITS = ("train", "test")


@dataclass(frozen=True)
class BenchDataset:
    """The data of a bench.

    `data` holds the train and test clips that were found, and `listing` those that a protocol's
    files name. `gaps` are messages about what is missing, which stop a run but not a plan.
    """

    request: Request
    data: DataSet | None
    listing: Listing | None = None
    missing: tuple[Entry, ...] = ()
    doubled: int = 0
    gaps: tuple[str, ...] = ()

    @property
    def empty(self) -> list[Entry]:
        return [entry for entry in self.listing.entries if entry.empty] if self.listing else []

    def counts(self, split: str) -> Counter[str] | None:
        """Count a split's listed clips per class, or return None if its list is missing."""
        if self.request.protocol is None:
            return self.at_hand(split)
        if self.listing is None or split in self.listing.absent:
            return None
        return Counter(entry.label for entry in self.listing.entries if entry.split == split)

    def at_hand(self, split: str) -> Counter[str]:
        rows = zip(self.data.labels, self.data.splits, strict=True) if self.data else ()
        return Counter(label for label, its in rows if its == split)

    def lost_classes(self) -> list[str]:
        """Return the listed classes for which no train clips or no test clips were found."""
        if self.data is None or self.listing is None:
            return []
        counts = [self.at_hand(split) for split in SPLITS if split not in self.listing.absent]
        return [name for name in self.listing.classes if not all(c[name] for c in counts)]

    def listed_tasks(self, seed: int) -> list[list[str]]:
        protocol, listing = self.request.protocol, self.listing
        if protocol is None:
            assert self.data is not None and self.request.increment is not None
            _require_both_splits(self.data)
            order = class_order(filter(None, self.data.labels), seed)
            return split_tasks(order, self.request.increment, self.request.base)
        assert listing is not None
        if not protocol.vclimb:
            return in_sizes(shuffled(listing.classes, seed), protocol.sizes)
        if len(listing.tasks) == len(protocol.sizes):
            return [list(task) for task in listing.tasks]
        names = listing.classes if listing.tasks else shuffled(listing.classes, seed)
        return in_sizes(names, even_sizes(len(names), len(protocol.sizes)))

    def tasks(self, seed: int) -> list[list[str]]:
        """Return a run's tasks without the lost classes. Every other class stays in its task."""
        lost = set(self.lost_classes())
        kept = ([name for name in task if name not in lost] for task in self.listed_tasks(seed))
        if tasks := [task for task in kept if task]:
            return tasks
        raise DataError(
            "no class has both train and test clips.",
            "Give the folder that holds the videos of both splits.",
            input=self.data.source if self.data else "DATA",
        )

    def with_data(self, data: DataSet) -> Self:
        return replace(self, data=data)


def holds_video(data: Path | DataSet | None) -> bool:
    """Return whether the data is video, not features, without reading it. None counts as video."""
    if isinstance(data, Path):
        return data.is_dir() or data.suffix.lower() != ".npz"
    return not isinstance(data, FeatureSet)


def gather(request: Request, data: Path | DataSet | None) -> BenchDataset:
    if request.protocol:
        return _of_protocol(request, request.protocol, data)
    if data is None:
        raise DataError("--increment splits the classes of DATA.", "Give DATA, or use --protocol.")
    found = open_data(data) if isinstance(data, Path) else data
    rows = [row for row, split in enumerate(found.splits) if split != "val"]
    return BenchDataset(request, found.select(rows))


def _of_protocol(request: Request, protocol: Protocol, data: Path | DataSet | None) -> BenchDataset:
    dataset = DATASETS[protocol.dataset]
    if isinstance(data, Path) and data.is_file() and data.suffix.lower() == ".npz":
        data = read_feature_file(data)
    folder = data if isinstance(data, Path) and data.is_dir() else None
    listing, gaps = _listing(protocol, request.annotations or folder)
    entries = [entry for entry in listing.entries if not entry.empty] if listing else []
    if isinstance(data, FeatureSet):
        located = locate_rows(data, entries, dataset)
        none = f"{data.source}: none of its ids, such as {data.ids[0]!r}, names a listed clip."
    elif folder:
        located = locate_videos(folder, entries, dataset)
        none = f"{folder}: none of the listed videos is in it."
    else:
        located = None
        none = f"{data}: not a folder or a feature file." if isinstance(data, Path) else ""
    if located and len(located.data):
        return BenchDataset(request, located.data, listing, located.missing, located.doubled, gaps)
    if none and (entries or not located):
        remedy = f"Give the videos of {dataset.title}, named like {dataset.example}"
        gaps += (f"{none} {remedy}, or features with such names as ids.",)
    return BenchDataset(request, None, listing, gaps=gaps)


def _listing(protocol: Protocol, path: Path | None) -> tuple[Listing | None, tuple[str, ...]]:
    dataset, tasks = DATASETS[protocol.dataset], len(protocol.sizes)
    listing = path and read_annotations(path, protocol.dataset, tasks if protocol.vclimb else None)
    if not listing:
        split = f"vCLIMB's split file for {tasks} tasks, or " * protocol.vclimb
        cause = f"{path}: no annotations" if path else "No annotations"
        return None, (
            f"{cause} of {dataset.title}. Give --annotations {split}the folder of {dataset.files}.",
        )
    count = len(listing.classes)
    if count < tasks or (not protocol.vclimb and count != dataset.classes):
        raise DataError(
            f"it lists {count} classes, but {protocol.name} orders the {dataset.classes} of "
            f"{dataset.title}.",
            "Give the complete annotations; videos may be missing.",
            input=path,
        )
    return listing, tuple(
        f"{path}: no list of {split} clips. Put the publisher's {name} beside the other files."
        for split, name in listing.absent.items()
    )


def _require_both_splits(data: DataSet) -> None:
    if not any(data.splits):
        raise DataError(
            "a benchmark needs train and test clips.",
            "Put the class folders under train/ and test/, or give each clip a split.",
            input=data.source,
        )
    rows = set(zip(data.labels, data.splits, strict=True))
    names = {label for label, _ in rows if label}
    for split in SPLITS:
        if missing := sorted(name for name in names if (name, split) not in rows):
            raise DataError(f"no {split} clips of {', '.join(missing)}.", input=data.source)
