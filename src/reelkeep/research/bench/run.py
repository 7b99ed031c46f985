"""A benchmark: several methods and seeds on one data set, each run with its own features."""

import hashlib
import logging
import shutil
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reelkeep.core import VERSION
from reelkeep.core.arrays import in_chunks
from reelkeep.core.errors import DataError
from reelkeep.core.files import digest
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_first_rank, rank
from reelkeep.core.settings import SourceSpec
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet, take_split
from reelkeep.encoders.encoder import choose_device
from reelkeep.encoders.resolve import Asked
from reelkeep.encoders.source import FeatureSource
from reelkeep.model.configure import ready_to_learn
from reelkeep.model.model import Model
from reelkeep.model.record import Record
from reelkeep.research.adapter import adapt
from reelkeep.research.bench.dataset import SPLITS, BenchDataset, gather, holds_video
from reelkeep.research.bench.files import claimed, finished_runs, write_results
from reelkeep.research.bench.notes import take_notes
from reelkeep.research.bench.request import Entrant, Request, resolved
from reelkeep.research.bench.results import Run
from reelkeep.research.bench.tasks import CHECKPOINTS, OnTask, RunCheckpoint, run_tasks
from reelkeep.research.datasets.kinetics import settle_ranges
from reelkeep.research.datasets.registry import DATASETS
from reelkeep.research.paper.reproduction import require_all_frames

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bench(Request):
    """Runs what a `Request` asks for."""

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
            if self.reproduce and first.source.shape:
                require_all_frames(first.source.shape.frames)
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
            content = _data_fingerprint(run_features.usable)
            jobs = {}
            for variant, record, *_ in entrants:
                published = self.published(variant, record)
                for seed, tasks in orders.items():
                    job = Job(variant.name, record.changed(seed=seed), tasks, published)
                    what = job.name, job.record.identity(), code[record.method]
                    jobs[digest(what, tasks, content, device.type)] = job
            setup = self._setup(dataset, run_features.usable, entrants) | asdict(notes)
            setup |= {"device": str(device), "fingerprint": digest(setup, list(jobs))}
            runs = _do_jobs(jobs, run_features, setup, out, str(device), progress, on_task)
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
                "name": self.ablation or self.reproduce,
                "title": study.title,
                "source": study.source,
                "left_out": [each.if_left_out for each in study.variants if each.method not in ran],
            },
            "reproduction": self.reproduce
            and {"paper": self.reproduce, "synthetic": self.synthetic},
            "metric": self.metric,
            "backbone": record.source.backbone,
            "spec": record.source.shown_spec(),
            "clips": used | {cause: len(names) for cause, names in left_out.items()},
            "left_out": {"classes": lost, **left_out},
        }


class Job(NamedTuple):
    """One method or variant on one seed, which gives a `Run`."""

    name: str
    record: Record
    tasks: list[list[str]]
    published: dict[str, Any] | None


class RunFeatures:
    """Provides each run's features, holding one set in memory at a time.

    `usable` is the data without the clips left out. If there is no cache, the runs share their
    adapters through the folder `adapters`.
    """

    def __init__(self, data: DataSet, first: FeatureSource, skip_bad: bool, adapters: Path) -> None:
        self._source, self._adapters = first, adapters
        self._held: tuple[object, FeatureSet] | None = None
        if isinstance(data, FeatureSet):
            self.usable: DataSet = data
        elif first.spec.settings.adapter:  # Train it later: a resumed or finished run needs none.
            self.usable = first.usable(data, skip_bad)
        else:
            features = first.features(data, augment=True, skip_bad=skip_bad)
            self.usable = ClipSet(features.source, features.clips, features.problems)
            self._held = _kind(first.spec), features

    def start(self, record: Record, base: list[str]) -> Model:
        """Return a run's model before its first task, whose classes are `base`."""
        if not (record.source.settings.adapter and isinstance(self.usable, ClipSet)):
            return Model.of(record)
        train = take_split(self.usable, "train")
        clips = train.select([row for row, label in enumerate(train.labels) if label in base])
        return adapt(Model(record, self._source.with_spec(record.source)), clips, self._adapters)

    def features(self, model: Model) -> FeatureSet:
        spec = model.record.source
        if self._held is None or self._held[0] != _kind(spec):
            self._held = None
            self._source = replace(self._source.with_spec(spec), adapter=model.adapter)
            features = self._source.features(self.usable, augment=True, skip_bad=False)
            self._held = _kind(spec), features
        return self._held[1]


def code_fingerprint(method: str) -> str:
    """Hash reelkeep's version and, for a custom method, the content of its file."""
    file = Path(method.rpartition(":")[0])
    return digest(VERSION, hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "")


def _do_jobs(
    jobs: dict[str, Job],
    run_features: RunFeatures,
    setup: dict[str, Any],
    out: Path,
    device: str,
    progress: Progress,
    on_task: OnTask | None,
) -> list[Run]:
    """Run the jobs, keyed by fingerprint, that have no result in `out`. Only rank 0 writes."""
    done = from_first_rank({} if rank() else finished_runs(out))
    for key in _by_features(jobs):
        (name, record, tasks, _), checkpoint = jobs[key], RunCheckpoint(out, key)
        if key in done:
            log.info("%s, seed %d: already finished.", name, record.seed)
        else:
            saved = from_first_rank(None if rank() else checkpoint.load())
            model, steps = saved or (run_features.start(record, tasks[0]), [])
            model = _as_asked(model, record).running(device=device, progress=progress)
            data = run_features.features(model)
            done[key] = run_tasks(
                model,
                tasks,
                take_split(data, "train"),
                take_split(data, "test"),
                name=name,
                steps=steps,
                checkpoint=None if rank() else checkpoint,
                on_task=on_task,
            )
        runs = [done[k].beside(job.published) for k, job in jobs.items() if k in done]
        if not rank():
            write_results(out, setup, runs)
            checkpoint.discard()
    return runs


def _kind(source: SourceSpec) -> object:
    return source.encoders, source.settings.views, source.settings.flip


def _by_features(jobs: dict[str, Job]) -> list[str]:
    """Order the jobs so that those on the same features are adjacent. Adapters differ by seed."""
    groups: dict[object, list[str]] = {}
    for key, (_, record, _, _) in jobs.items():
        adapter = record.source.settings.adapter and record.seed + 1
        groups.setdefault((record.source.encoders, adapter), []).append(key)
    return [key for group in groups.values() for key in group]


def _as_asked(model: Model, record: Record) -> Model:
    """Update a checkpoint's encoders from the request, since the weights may have moved."""
    pairs = zip(record.source.encoders, model.record.source.encoders, strict=True)
    encoders = tuple(now.model_copy(update={"adapter": then.adapter}) for now, then in pairs)
    return model.changed(source=record.source.changed(encoders=encoders))


def _data_fingerprint(data: DataSet) -> str:
    """Hash a data set. A feature file's values are included, since its hashes may be stale."""
    values = hashlib.sha256()
    if isinstance(data, FeatureSet):
        for rows in in_chunks(np.arange(len(data))):
            values.update(np.ascontiguousarray(data.features[rows]).tobytes())
            values.update(np.ascontiguousarray(data.views[rows]).tobytes())
    return digest(data.labels, data.splits, data.hashes, values.hexdigest())
