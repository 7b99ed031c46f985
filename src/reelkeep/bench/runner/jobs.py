"""Running the unfinished runs of a bench, each with its own features."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from reelkeep.bench.results.files import finished_runs, write_results
from reelkeep.bench.results.schema import Run
from reelkeep.bench.runner.checkpoint import RunCheckpoint
from reelkeep.bench.runner.tasks import OnTask, run_tasks
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_first_rank, rank
from reelkeep.core.source import SourceSpec
from reelkeep.data.clips import ClipSet
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet, take_split
from reelkeep.engine.adapt import adapt
from reelkeep.features.source import FeatureSource
from reelkeep.storage.snapshot import Record, Snapshot

log = logging.getLogger(__name__)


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

    def start(self, record: Record, base: list[str]) -> Snapshot:
        """Return a run's model before its first task, whose classes are `base`."""
        if not (record.source.settings.adapter and isinstance(self.usable, ClipSet)):
            return Snapshot(record)
        train = take_split(self.usable, "train")
        clips = train.select([row for row, label in enumerate(train.labels) if label in base])
        return adapt(record, self._source.with_spec(record.source), clips, self._adapters)[0]

    def features(self, snapshot: Snapshot) -> FeatureSet:
        spec = snapshot.record.source
        if self._held is None or self._held[0] != _kind(spec):
            self._held = None
            self._source = replace(self._source.with_spec(spec), adapter=snapshot.adapter)
            features = self._source.features(self.usable, augment=True, skip_bad=False)
            self._held = _kind(spec), features
        return self._held[1]


def _kind(source: SourceSpec) -> object:
    return source.encoders, source.settings.views, source.settings.flip


class Job(NamedTuple):
    name: str
    record: Record
    tasks: list[list[str]]
    published: dict[str, Any] | None


def do_jobs(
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
            snapshot, steps = saved or (run_features.start(record, tasks[0]), [])
            snapshot = _as_asked(snapshot, record)
            data = run_features.features(snapshot)
            done[key] = run_tasks(
                snapshot,
                tasks,
                take_split(data, "train"),
                take_split(data, "test"),
                device,
                progress,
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


def _by_features(jobs: dict[str, Job]) -> list[str]:
    """Order the jobs so that those on the same features are adjacent. Adapters differ by seed."""
    groups: dict[object, list[str]] = {}
    for key, (_, record, _, _) in jobs.items():
        adapter = record.source.settings.adapter and record.seed + 1
        groups.setdefault((record.source.encoders, adapter), []).append(key)
    return [key for group in groups.values() for key in group]


def _as_asked(snapshot: Snapshot, record: Record) -> Snapshot:
    """Update a checkpoint's encoders from the request, since the weights may have moved."""
    pairs = zip(record.source.encoders, snapshot.record.source.encoders, strict=True)
    encoders = tuple(now.model_copy(update={"adapter": then.adapter}) for now, then in pairs)
    return snapshot.changed(source=record.source.changed(encoders=encoders))
