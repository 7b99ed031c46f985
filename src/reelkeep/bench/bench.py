"""A benchmark: several methods and seeds on one data set."""

import shutil
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from reelkeep.backbones.device import choose_device
from reelkeep.bench.checkpoint import CHECKPOINTS
from reelkeep.bench.fingerprint import code_fingerprint, data_fingerprint
from reelkeep.bench.fitting import fitted
from reelkeep.bench.jobs import Job, do_jobs
from reelkeep.bench.material import SPLITS, Material, gather, holds_video
from reelkeep.bench.notes import take_notes
from reelkeep.bench.request import Request
from reelkeep.bench.results import claimed
from reelkeep.bench.runner import OnTask, Run
from reelkeep.bench.supply import Supply
from reelkeep.core.digests import digest
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import rank
from reelkeep.data.annotations.datasets import DATASETS
from reelkeep.data.annotations.kinetics import settle_ranges
from reelkeep.data.clips import ClipSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.feed import Feed
from reelkeep.engine.needs import made_ready
from reelkeep.engine.origin import Origin
from reelkeep.storage.snapshot import Record


@dataclass(frozen=True)
class Bench(Request):
    device: str = "auto"
    cache: bool = True
    skip_bad: bool = False

    def run(
        self, data: Path | DataSet, out: Path, progress: Progress, on_task: OnTask | None = None
    ) -> list[Run]:
        """results.json in `out` is written again after each run. Work done there is not redone."""
        entrants, seeds = self.entrants(video=holds_video(data)), self.chosen_seeds
        # Taken now: a method's file may be edited while clips are being encoded.
        code = {each.record.method: code_fingerprint(each.record.method) for each in entrants}
        device = choose_device(self.device)
        material = gather(self, data)
        clips = material.data
        if material.gaps or clips is None:
            raise DataError("\n".join(material.gaps) or "DATA holds none of the listed clips.")
        # Everything that can be refused is, before the long work.
        names = [name for task in material.tasks(seeds[0]) for name in task]

        with nullcontext() if rank() else claimed(out):
            entrants = [
                each._replace(
                    record=made_ready(
                        fitted(Origin(each.backbone, self.settings), each.record, clips), names
                    )
                )
                for each in entrants
            ]
            first, feed = entrants[0].record, Feed(str(device), self.cache, progress)
            adapters = out / CHECKPOINTS / "adapter"
            early = take_notes(material, entrants)
            early.tell()
            if isinstance(clips, ClipSet) and self.protocol and DATASETS[self.protocol.dataset].cut:
                clips = settle_ranges(clips, progress)
            supply = Supply(feed.identified(clips), first, feed, self.skip_bad, adapters)
            material = material.with_data(supply.usable)
            notes = take_notes(material, entrants)
            notes.tell(early)

            orders = {seed: material.tasks(seed) for seed in seeds}
            content = data_fingerprint(supply.usable)
            jobs = {}
            for variant, record, *_ in entrants:
                published = self.published(variant, record)
                for seed, tasks in orders.items():
                    job = Job(variant.name, record.changed(seed=seed), tasks, published)
                    what = job.name, job.record.identity(), code[record.method]
                    jobs[digest(what, tasks, content, device.type)] = job
            setup = self._setup(material, supply.usable, first) | asdict(notes)
            setup |= {"device": str(device), "fingerprint": digest(setup, list(jobs))}
            runs = do_jobs(jobs, supply, setup, out, str(device), progress, on_task)
            shutil.rmtree(adapters, ignore_errors=True)
            with suppress(OSError):
                adapters.parent.rmdir()
            return runs

    def _setup(self, material: Material, data: DataSet, record: Record) -> dict[str, Any]:
        """`settings` in results.json."""
        study, lost = self.study, material.lost_classes()
        used = {
            split: sum(n for name, n in material.at_hand(split).items() if name not in lost)
            for split in SPLITS
        }
        left_out = {
            "unusable": [problem.input for problem in data.problems],
            "missing": [entry.name for entry in material.missing],
            "empty_segments": [entry.name for entry in material.empty],
        }
        return {
            "data": data.source,
            "increment": self.increment,
            "base": self.base,
            "protocol": self.protocol.name if self.protocol else None,
            "annotations": list(map(str, material.listing.files)) if material.listing else None,
            "ablation": study
            and {
                "name": self.ablation,
                "title": study.title,
                "source": study.source,
                "left_out": list(study.left_out),
            },
            "metric": self.metric,
            "backbone": record.backbone,
            "spec": record.spec.model_dump(mode="json") if record.spec else None,
            "clips": used | {cause: len(names) for cause, names in left_out.items()},
            "left_out": {"classes": lost, **left_out},
        }
