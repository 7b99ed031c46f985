"""From clips' scores to predictions and to an evaluation."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from reelkeep.core.errors import DataError
from reelkeep.core.results import ClassScore, Evaluation, Prediction
from reelkeep.core.text import counted
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.accuracy import accuracy, accuracy_by_class
from reelkeep.engine.familiarity import UNKNOWN
from reelkeep.engine.novelty import learned_before

if TYPE_CHECKING:
    from reelkeep.engine.scorer import Scorer

log = logging.getLogger(__name__)


def predictions(
    scorer: "Scorer", clips: FeatureSet, top: int, untaught: Sequence[str], threshold: float | None
) -> Iterator[Prediction]:
    """With a `threshold`, a less familiar clip is unknown, unless a zero-shot class has won."""
    names = [*scorer.names, *untaught]
    rejects = threshold is not None and len(clips) > 0
    familiarities = scorer.familiarity.measure(clips.features).tolist() if rejects else []
    for row, scores in enumerate(scorer.scores(clips, untaught)):
        ranked = np.argsort(-scores, kind="stable")[:top]
        best = tuple(ClassScore(names[i], float(scores[i])) for i in ranked)
        label, score, familiarity, unknown = best[0].label, best[0].score, None, False
        if threshold is not None:
            familiarity = familiarities[row]
            if unknown := familiarity < threshold and label not in untaught:
                label, score = UNKNOWN, scorer.familiarity.strangeness(familiarity)
        yield Prediction(clips.ids[row], label, score, best, unknown, familiarity)


def evaluation(
    scorer: "Scorer", clips: FeatureSet, untaught: Sequence[str], unlearned: Counter[str]
) -> Evaluation:
    """`unlearned` counts the clips that were left out, by class."""
    if not len(clips):
        raise DataError(
            f"{clips.source}: no usable clip belongs to a class that the model knows "
            f"({', '.join(scorer.names[:10])}{', ...' * (len(scorer.names) > 10)})."
        )
    if unlearned:
        left_out = counted(unlearned.total(), "clip"), counted(len(unlearned), "class")
        log.warning("Left out %s of %s that the model has not learned.", *left_out)
    if seen := learned_before(scorer.record, clips):
        log.warning("The model learned from %d of these clips, which flatters it.", seen)
    guesses = scorer.labels(clips, untaught)
    return Evaluation(
        accuracy=accuracy(clips.labels, guesses),
        clips=len(clips),
        per_class=accuracy_by_class(clips.labels, guesses),
        unlearned=dict(unlearned),
        problems=clips.problems,
        selector_accuracy=scorer.selector_accuracy(clips),
    )
