"""A benchmark: several methods and seeds on one data set."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from reelkeep.backbones.device import choose_device
from reelkeep.bench.checkpoint import Checkpoint
from reelkeep.bench.fingerprint import code_fingerprint, data_fingerprint
from reelkeep.bench.fitting import fitted
from reelkeep.bench.material import SPLITS, Material, gather, holds_video
from reelkeep.bench.notes import take_notes
from reelkeep.bench.request import Request
from reelkeep.bench.results import claimed, finished_runs, write_results
from reelkeep.bench.runner import OnTask, Run, run_tasks
from reelkeep.bench.supply import Supply
from reelkeep.core.digests import digest
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.data.annotations.datasets import DATASETS
from reelkeep.data.annotations.kinetics import settle_ranges
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet, take_split
from reelkeep.engine.feed import Feed
from reelkeep.storage.snapshot import Record

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    name: str
    record: Record
    tasks: list[list[str]]
    published: dict[str, Any] | None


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
        base = material.tasks(seeds[0])[0]  # What can be refused is, before the long work.

        with claimed(out):
            video = isinstance(clips, ClipSet)
            tools = self.settings, str(device), self.cache, progress
            entrants = [
                each._replace(record=fitted(Feed(each.backbone, *tools), each.record, clips))
                for each in entrants
            ]
            first, feed = entrants[0].record.changed(seed=seeds[0]), Feed(None, *tools)
            early = take_notes(material, entrants)
            early.tell()
            if isinstance(clips, ClipSet) and self.protocol and DATASETS[self.protocol.dataset].cut:
                clips = settle_ranges(clips, progress)
            supply = Supply(feed.identified(clips), feed, self.skip_bad)
            features = supply.features(supply.start(first, base))
            material = material.with_data(features)
            notes = take_notes(material, entrants)
            notes.tell(early)

            orders = {seed: material.tasks(seed) for seed in seeds}
            content = data_fingerprint(features, video)
            jobs = {}
            for variant, record, *_ in entrants:
                published = self.published(variant, record)
                for seed, tasks in orders.items():
                    job = _Job(variant.name, record.changed(seed=seed), tasks, published)
                    what = job.name, job.record.identity(), code[record.method]
                    jobs[digest(what, tasks, content, device.type)] = job
            setup = self._setup(material, features, first) | asdict(notes)
            setup |= {"device": str(device), "fingerprint": digest(setup, list(jobs))}
            return _work(jobs, supply, setup, out, progress, on_task)

    def _setup(self, material: Material, data: FeatureSet, record: Record) -> dict[str, Any]:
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
            "spec": data.spec.model_dump(mode="json") if data.spec else None,
            "clips": used | {cause: len(names) for cause, names in left_out.items()},
            "left_out": {"classes": lost, **left_out},
        }


def _work(
    jobs: dict[str, _Job],
    supply: Supply,
    setup: dict[str, Any],
    out: Path,
    progress: Progress,
    on_task: OnTask | None,
) -> list[Run]:
    """Do the jobs, given by fingerprint, that have no run in `out` yet."""
    done = finished_runs(out)
    for key, (name, record, tasks, _) in jobs.items():
        checkpoint = Checkpoint(out, key)
        if key in done:
            log.info("%s, seed %d: already finished.", name, record.seed)
        else:
            snapshot, steps = checkpoint.load() or (supply.start(record, tasks[0]), [])
            # The weights may have moved since the checkpoint was written.
            where = {"backbone", "revision"}
            if record.spec and (spec := snapshot.record.spec):
                spec = spec.model_copy(update=record.spec.model_dump(include=where))
                snapshot = snapshot.changed(spec=spec, backbone=record.backbone)
            data = supply.features(snapshot)
            done[key] = run_tasks(
                snapshot,
                tasks,
                take_split(data, "train"),
                take_split(data, "test"),
                setup["device"],
                progress,
                name=name,
                steps=steps,
                checkpoint=checkpoint,
                on_task=on_task,
            )
        runs = [replace(done[k], published=job.published) for k, job in jobs.items() if k in done]
        write_results(out, setup, runs)
        checkpoint.discard()
    return runs
