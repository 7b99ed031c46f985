"""Evaluate: compare a model's predictions with labels."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

from reelkeep.core.errors import DataError
from reelkeep.core.evaluation import Confusion, Evaluation, Mistake
from reelkeep.core.text import counted, listed
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.names import lookalikes
from reelkeep.engine import metrics
from reelkeep.engine.match import learned_before
from reelkeep.engine.metrics import Answer
from reelkeep.engine.predict import Scorer, predictions

log = logging.getLogger(__name__)


def evaluation(
    scorer: Scorer,
    clips: FeatureSet,
    zero_shot: Sequence[str],
    unlearned: Counter[str],
    reject_rate: float | None,
) -> Evaluation:
    """Score the clips. `unlearned` counts, by class, those that were left out before."""
    if not len(clips):
        raise DataError(
            f"{clips.source}: no usable clip belongs to a class that the model knows "
            f"({listed(scorer.names)})."
        )
    known, seen = {*scorer.names, *zero_shot}, learned_before(scorer.record, clips)
    warn_of_labels(unlearned, seen, set(clips.labels) - known, known)
    threshold = None if reject_rate is None else scorer.threshold(reject_rate)
    predicted = predictions(scorer, clips, 1, zero_shot, threshold)
    answers = [
        Answer(
            its.input, label, group, label in known, None if its.unknown else its.label, its.score
        )
        for its, label, group in zip(predicted, clips.labels, clips.groups, strict=True)
    ]
    overall, classes = metrics.overall(answers), metrics.by_class(answers)
    reliability = metrics.reliability(answers)
    cells = Counter((each.label, each.predicted) for each in answers)
    wrong = sorted((each for each in answers if not each.right), key=lambda each: -each.score)
    rejection = None
    if reject_rate is not None and threshold is not None:
        rejection = metrics.rejection(answers, reject_rate, threshold)
    return Evaluation(
        accuracy=overall.accuracy,
        clips=overall.clips,
        per_class={k: own.accuracy for k, own in metrics.split_by(clips.labels, answers).items()},
        unlearned=dict(unlearned),
        problems=clips.problems,
        selector_accuracy=scorer.selector_accuracy(clips),
        interval=overall.interval,
        classes=classes,
        macro_f1=metrics.macro_f1(classes.values()),
        untested=tuple(sorted(set(scorer.names) - set(clips.labels))),
        groups=metrics.split_by(clips.groups, answers),
        confusions=tuple(Confusion(*cell, count) for cell, count in cells.most_common()),
        mistakes=tuple(Mistake(own.input, own.label, own.predicted, own.score) for own in wrong),
        reliability=reliability,
        calibration_error=metrics.calibration_error(reliability),
        rejection=rejection,
        learned_from=seen,
    )


def warn_of_labels(
    unlearned: Counter[str], seen: int, untaught: set[str], known: Iterable[str]
) -> None:
    if unlearned:
        left_out = counted(unlearned.total(), "clip"), counted(len(unlearned), "class")
        log.warning("Left out %s of %s that the model has not learned.", *left_out)
    for name, other in lookalikes(sorted({*untaught, *unlearned}), known):
        log.warning("%r counts as untaught, though it is spelt much like %r.", name, other)
    if seen:
        log.warning("The model learned from %d of these clips, which flatters it.", seen)
