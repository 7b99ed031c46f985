"""Cross-validate a task's new classes, which tells their accuracy without test clips."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from reelkeep.core.progress import Progress
from reelkeep.core.results import HeldOut
from reelkeep.data.feature_set import FOLDS, FeatureSet, in_folds, rows_by_class
from reelkeep.engine.predict import Scorer


def cross_validate(
    task: FeatureSet,
    known: Sequence[str],
    learn: Callable[[FeatureSet], Scorer],
    progress: Progress,
) -> dict[str, HeldOut]:
    """Learn the task again without each fold, and score that fold among all classes.

    A class of one clip has no figure, and nor has the only class of a model.
    """
    folds = {name: in_folds(rows) for name, rows in rows_by_class(task).items()}
    tested = sorted(name for name, own in folds.items() if name not in known and len(own[1]))
    if not tested or len({*known, *folds}) < 2:
        return {}
    rows = {int(row) for own in folds.values() for fold in own for row in fold}
    guesses: dict[str, Counter[str]] = defaultdict(Counter)
    with progress.stage("Cross-validating", FOLDS) as advance:
        for fold in range(FOLDS):
            if held := [int(row) for name in tested for row in folds[name][fold]]:
                scorer, clips = learn(task.select(sorted(rows - {*held}))), task.select(held)
                for name, guess in zip(clips.labels, scorer.labels(clips), strict=True):
                    guesses[name][guess] += 1
            advance()
    return {name: _held_out(name, guesses[name]) for name in tested}


def _held_out(name: str, guesses: Counter[str]) -> HeldOut:
    others = {guess: count for guess, count in guesses.most_common() if guess != name}
    return HeldOut(100 * guesses[name] / guesses.total(), guesses.total(), others)
