"""One call of `learn`: from a user's data to the next snapshot."""

import logging
from collections import Counter
from typing import NamedTuple

from reelkeep.core.errors import DataError
from reelkeep.core.results import HeldOut, LearnReport
from reelkeep.data.clips import ClipSet
from reelkeep.data.sources import DataSet
from reelkeep.engine.adapter import with_adapter
from reelkeep.engine.cross_validation import cross_validate
from reelkeep.engine.familiarity import calibrated
from reelkeep.engine.feed import Feed
from reelkeep.engine.naming import for_learning, warn_of_names
from reelkeep.engine.needs import made_ready
from reelkeep.engine.novelty import new_rows
from reelkeep.engine.origin import Origin
from reelkeep.engine.setup import method_settings
from reelkeep.engine.steps import learn_task, task_checkpoints
from reelkeep.features.cache import TRAINING
from reelkeep.methods.registry import DEFAULT_METHOD
from reelkeep.storage.snapshot import Snapshot
from reelkeep.training.resume import Checkpoints

log = logging.getLogger(__name__)


class Learned(NamedTuple):
    """The `checkpoints` are to be discarded once the snapshot is saved."""

    snapshot: Snapshot
    report: LearnReport
    checkpoints: Checkpoints


def learn_from(
    snapshot: Snapshot, offered: DataSet, origin: Origin, feed: Feed, skip_bad: bool
) -> Learned:
    known, labels = snapshot.record.names, sorted(set(offered.labels) - {""})
    record = made_ready(origin.fit(snapshot.record, offered), sorted({*known, *labels}))
    origin.require_views(record, offered)
    offered = for_learning(record, feed.identified(offered))
    warn_of_names(sorted(set(offered.labels) - {"", *known}), known)
    new = offered.select(new_rows(record, offered))

    before = Snapshot(record, snapshot.state)
    if record.features.adapter and not record.tasks and isinstance(new, ClipSet):
        before = with_adapter(record, feed.usable(record, new, skip_bad), feed)
    if len(new) and method_settings(record).needs().keeps_frames:
        log.warning("%s keeps pictures from the videos in the model's folder.", record.method)
    task = feed.timed(feed.features(before, new, augment=True, skip_bad=skip_bad))
    skipped = len(offered) - len(new)
    if not len(task) and not skipped:
        raise DataError(f"{offered.source}: none of the clips can be used.")

    after, checkpoints, held_out = before, Checkpoints(), dict[str, HeldOut]()
    if len(task):
        checkpoints = task_checkpoints(before, task, feed.device, feed.cache_folder(TRAINING))
        after = calibrated(learn_task(before, task, feed.device, feed.progress, checkpoints), task)
        if record.method == DEFAULT_METHOD:  # The others would train five more times.
            held_out = cross_validate(before, task, feed.device, feed.progress)
    per_class = dict(sorted(Counter(task.labels).items()))
    new_classes = tuple(after.record.names[len(known) :])
    report = LearnReport(len(task), skipped, per_class, new_classes, task.problems, held_out)
    return Learned(after, report, checkpoints)
