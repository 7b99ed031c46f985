"""A benchmark: several methods and seeds on one data set."""

import hashlib
import shutil
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reelkeep.backbones.device import choose_device
from reelkeep.bench.dataset import SPLITS, BenchDataset, gather, holds_video
from reelkeep.bench.notes import take_notes
from reelkeep.bench.request import Entrant, Request, resolved
from reelkeep.bench.results.files import claimed
from reelkeep.bench.results.schema import Run
from reelkeep.bench.runner.checkpoint import CHECKPOINTS
from reelkeep.bench.runner.jobs import Job, RunFeatures, do_jobs
from reelkeep.bench.runner.tasks import OnTask
from reelkeep.core.arrays import in_chunks
from reelkeep.core.digests import digest
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import rank
from reelkeep.core.version import VERSION
from reelkeep.data.benchmarks.datasets import DATASETS
from reelkeep.data.benchmarks.kinetics import settle_ranges
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.configure import ready_to_learn
from reelkeep.features.resolve import Asked
from reelkeep.features.source import FeatureSource


@dataclass(frozen=True)
class Bench(Request):
    device: str = "auto"
    cache: bool = True
    skip_bad: bool = False

    def run(
        self, data: Path | DataSet, out: Path, progress: Progress, on_task: OnTask | None = None
    ) -> list[Run]:
        """Run the bench, skipping what is finished in `out`, and save results after each run."""
        entrants, seeds = self.entrants(video=holds_video(data)), self.chosen_seeds
        # Hash the code now: a method's file may be edited while clips are being encoded.
        code = {each.record.method: code_fingerprint(each.record.method) for each in entrants}
        device = choose_device(self.device)
        dataset = gather(self, data)
        clips = dataset.data
        if dataset.gaps or clips is None:
            raise DataError("\n".join(dataset.gaps) or "DATA holds none of the listed clips.")
        # Make every check that can fail before the long work starts.
        names = [name for task in dataset.tasks(seeds[0]) for name in task]

        with nullcontext() if rank() else claimed(out):
            for number, each in enumerate(entrants):
                record = resolved(each.record, Asked(each.backbone, self.asked_keys), clips)
                entrants[number] = each._replace(record=ready_to_learn(record, clips, names))
            first = entrants[0].record
            source = FeatureSource(
                first.source, device=str(device), use_cache=self.cache, progress=progress
            )
            adapters = out / CHECKPOINTS / "adapter"
            early = take_notes(dataset, entrants)
            early.tell()
            if isinstance(clips, ClipSet) and self.protocol and DATASETS[self.protocol.dataset].cut:
                clips = settle_ranges(clips, progress)
            run_features = RunFeatures(source.identify(clips), source, self.skip_bad, adapters)
            dataset = dataset.with_data(run_features.usable)
            notes = take_notes(dataset, entrants)
            notes.tell(early)

            orders = {seed: dataset.tasks(seed) for seed in seeds}
            content = data_fingerprint(run_features.usable)
            jobs = {}
            for variant, record, *_ in entrants:
                published = self.published(variant, record)
                for seed, tasks in orders.items():
                    job = Job(variant.name, record.changed(seed=seed), tasks, published)
                    what = job.name, job.record.identity(), code[record.method]
                    jobs[digest(what, tasks, content, device.type)] = job
            setup = self._setup(dataset, run_features.usable, entrants) | asdict(notes)
            setup |= {"device": str(device), "fingerprint": digest(setup, list(jobs))}
            runs = do_jobs(jobs, run_features, setup, out, str(device), progress, on_task)
            shutil.rmtree(adapters, ignore_errors=True)
            with suppress(OSError):
                adapters.parent.rmdir()
            return runs

    def _setup(
        self, dataset: BenchDataset, data: DataSet, entrants: list[Entrant]
    ) -> dict[str, Any]:
        """Return the `settings` entry of results.json."""
        study, lost, record = self.study, dataset.lost_classes(), entrants[0].record
        ran = {each.record.method for each in entrants}
        used = {
            split: sum(n for name, n in dataset.at_hand(split).items() if name not in lost)
            for split in SPLITS
        }
        left_out = {
            "unusable": [problem.input for problem in data.problems],
            "missing": [entry.name for entry in dataset.missing],
            "empty_segments": [entry.name for entry in dataset.empty],
        }
        return {
            "data": data.source,
            "increment": self.increment,
            "base": self.base,
            "protocol": self.protocol.name if self.protocol else None,
            "annotations": list(map(str, dataset.listing.files)) if dataset.listing else None,
            "ablation": study
            and {
                "name": self.ablation,
                "title": study.title,
                "source": study.source,
                "left_out": [each.if_left_out for each in study.variants if each.method not in ran],
            },
            "metric": self.metric,
            "backbone": record.source.backbone,
            "spec": record.source.shown_spec(),
            "clips": used | {cause: len(names) for cause, names in left_out.items()},
            "left_out": {"classes": lost, **left_out},
        }


def data_fingerprint(data: DataSet) -> str:
    """Hash a data set. A feature file's values are included, since its hashes may be stale."""
    values = hashlib.sha256()
    if isinstance(data, FeatureSet):
        for rows in in_chunks(np.arange(len(data))):
            values.update(np.ascontiguousarray(data.features[rows]).tobytes())
            values.update(np.ascontiguousarray(data.views[rows]).tobytes())
    return digest(data.labels, data.splits, data.hashes, values.hexdigest())


def code_fingerprint(method: str) -> str:
    """Hash reelkeep's version and, for a custom method, the content of its file."""
    file = Path(method.rpartition(":")[0])
    return digest(VERSION, hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "")
