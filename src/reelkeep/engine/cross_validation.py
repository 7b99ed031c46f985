"""How well a task's new classes are recognised, told without test clips."""

from collections import Counter, defaultdict

from reelkeep.core.progress import Progress
from reelkeep.core.results import HeldOut
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.folds import FOLDS, in_folds, rows_by_class
from reelkeep.engine.scorer import Scorer
from reelkeep.engine.steps import learn_task
from reelkeep.storage.snapshot import Snapshot


def cross_validate(
    before: Snapshot, task: FeatureSet, device: str, progress: Progress
) -> dict[str, HeldOut]:
    """The task is learned again without each fold, whose clips are then scored among all classes.

    A class of one clip has no figure, and nor has the only class of a model.
    """
    folds = {name: in_folds(rows) for name, rows in rows_by_class(task).items()}
    known = set(before.record.names)
    tested = sorted(name for name, own in folds.items() if name not in known and len(own[1]))
    if not tested or len(known | folds.keys()) < 2:
        return {}
    rows = {int(row) for own in folds.values() for fold in own for row in fold}
    guesses: dict[str, Counter[str]] = defaultdict(Counter)
    with progress.stage("Cross-validating", FOLDS) as advance:
        for fold in range(FOLDS):
            if held := [int(row) for name in tested for row in folds[name][fold]]:
                model = learn_task(before, task.select(sorted(rows - {*held})), device, Progress())
                clips = task.select(held)
                for name, guess in zip(
                    clips.labels, Scorer(model, device).labels(clips), strict=True
                ):
                    guesses[name][guess] += 1
            advance()
    return {name: _held_out(name, guesses[name]) for name in tested}


def _held_out(name: str, guesses: Counter[str]) -> HeldOut:
    others = {guess: count for guess, count in guesses.most_common() if guess != name}
    return HeldOut(100 * guesses[name] / guesses.total(), guesses.total(), others)
