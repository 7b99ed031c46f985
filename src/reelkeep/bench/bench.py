"""A benchmark: several methods and seeds on one data set."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reelkeep.backbones.device import choose_device
from reelkeep.bench.results import set_aside, write_results
from reelkeep.bench.runner import Run, run_tasks
from reelkeep.bench.schedule import class_order, split_tasks
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.settings import DEFAULT_PRESET, FeatureSettings
from reelkeep.data.sources import DataSet, take_split
from reelkeep.engine.feed import Feed
from reelkeep.engine.setup import checked_seed, new_record
from reelkeep.methods.registry import settings_class
from reelkeep.storage.snapshot import Record

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bench:
    methods: Sequence[str]
    increment: int
    seeds: Sequence[int]
    base: int | None = None
    backbone: str | None = None
    preset: str = DEFAULT_PRESET
    settings: Mapping[str, Any] = field(default_factory=dict)
    device: str = "auto"
    cache: bool = True
    skip_bad: bool = False

    def run(self, data: DataSet, out: Path, progress: Progress) -> list[Run]:
        """results.json in `out` is written again after each run."""
        records, seeds = self._records(), [checked_seed(seed) for seed in self.seeds]
        device = str(choose_device(self.device))
        data = data.select([row for row, split in enumerate(data.splits) if split != "val"])
        self._tasks(data, seeds[0])  # Everything that can be refused is, before the long work.
        out.mkdir(parents=True, exist_ok=True)

        feed = Feed(self.backbone, self.settings, device, self.cache, progress)
        records = [feed.fit(record, data) for record in records]
        data = feed.features(
            records[0], feed.identified(data), augment=True, skip_bad=self.skip_bad
        )
        orders = {seed: self._tasks(data, seed) for seed in seeds}
        train, test = take_split(data, "train"), take_split(data, "test")
        setup = {
            "data": data.source,
            "increment": self.increment,
            "base": self.base,
            "backbone": records[0].backbone,
            "spec": data.spec.model_dump(mode="json") if data.spec else None,
            "device": device,
            "clips": {"train": len(train), "test": len(test), "unusable": len(data.problems)},
        }
        runs: list[Run] = []
        for record in records:
            for seed, tasks in orders.items():
                runs.append(
                    run_tasks(record.changed(seed=seed), tasks, train, test, device, progress)
                )
                if len(runs) == 1 and (earlier := set_aside(out)):
                    log.info("The earlier results are now in %s.", earlier)
                write_results(out, setup, runs)
        return runs

    def _records(self) -> list[Record]:
        """A preset or setting goes to the methods that have it. One that none has is an error."""
        kinds = {method: settings_class(method) for method in self.methods}
        shared = FeatureSettings.model_fields.keys()
        known = {*shared, *(key for kind in kinds.values() for key in kind.model_fields)}
        preset_known = any(self.preset in kind.presets for kind in kinds.values())
        records = []
        for method, kind in kinds.items():
            others = known - shared - kind.model_fields.keys()
            settings = {k: v for k, v in self.settings.items() if k not in others}
            preset = self.preset
            if preset_known and preset not in kind.presets:
                log.info("%s has no preset %s, and runs with its default.", method, preset)
                preset = DEFAULT_PRESET
            records.append(new_record(method, preset, settings, 0))
        return records

    def _tasks(self, data: DataSet, seed: int) -> list[list[str]]:
        rows = set(zip(data.labels, data.splits, strict=True))
        names = {label for label, _ in rows if label}
        if not any(data.splits):
            raise DataError(
                f"{data.source}: a benchmark needs train and test clips. Put the class folders "
                "under train/ and test/, or give each clip a split."
            )
        for split in "train", "test":
            if missing := sorted(name for name in names if (name, split) not in rows):
                raise DataError(f"{data.source}: no {split} clips of {', '.join(missing)}.")
        return split_tasks(class_order(names, seed), self.increment, self.base)
