"""Doing a bench's runs, or what is left of them."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from reelkeep.bench.checkpoint import Checkpoint
from reelkeep.bench.results import finished_runs, write_results
from reelkeep.bench.runner import OnTask, Run, run_tasks
from reelkeep.bench.supply import Supply
from reelkeep.core.progress import Progress
from reelkeep.core.ranks import from_first_rank, rank
from reelkeep.data.sources import take_split
from reelkeep.storage.snapshot import Record, Snapshot

log = logging.getLogger(__name__)


class Job(NamedTuple):
    name: str
    record: Record
    tasks: list[list[str]]
    published: dict[str, Any] | None


def do_jobs(
    jobs: dict[str, Job],
    supply: Supply,
    setup: dict[str, Any],
    out: Path,
    device: str,
    progress: Progress,
    on_task: OnTask | None,
) -> list[Run]:
    """Do the jobs, given by fingerprint, that have no run in `out` yet. Rank 0 keeps the files."""
    done = from_first_rank({} if rank() else finished_runs(out))
    for key in _by_features(jobs):
        (name, record, tasks, _), checkpoint = jobs[key], Checkpoint(out, key)
        if key in done:
            log.info("%s, seed %d: already finished.", name, record.seed)
        else:
            saved = from_first_rank(None if rank() else checkpoint.load())
            snapshot, steps = saved or (supply.start(record, tasks[0]), [])
            snapshot = _as_asked(snapshot, record)
            data = supply.features(snapshot)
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
        runs = [replace(done[k], published=job.published) for k, job in jobs.items() if k in done]
        if not rank():
            write_results(out, setup, runs)
            checkpoint.discard()
    return runs


def _by_features(jobs: dict[str, Job]) -> list[str]:
    """Runs on the same features follow each other. An adapter depends on the seed."""
    groups: dict[object, list[str]] = {}
    for key, (_, record, _, _) in jobs.items():
        groups.setdefault((record.spec, record.features.adapter and record.seed + 1), []).append(
            key
        )
    return [key for group in groups.values() for key in group]


def _as_asked(snapshot: Snapshot, record: Record) -> Snapshot:
    """With what may have changed since a checkpoint, such as where the weights are."""
    spec = snapshot.record.spec
    if spec and record.spec:
        spec = record.spec.model_copy(update={"adapter": spec.adapter})
    return snapshot.changed(spec=spec, backbone=record.backbone, features=record.features)
