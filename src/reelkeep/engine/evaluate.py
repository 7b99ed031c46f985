"""Evaluate: compare predictions with labels. Accuracies are in percent."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from reelkeep.core.errors import DataError
from reelkeep.core.results import Evaluation
from reelkeep.core.text import counted
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.match import learned_before

if TYPE_CHECKING:
    from reelkeep.engine.predict import Scorer

log = logging.getLogger(__name__)


def accuracy(truth: Sequence[str], guesses: Sequence[str]) -> float:
    return 100 * sum(a == b for a, b in zip(truth, guesses, strict=True)) / len(truth)


def accuracy_by_class(truth: Sequence[str], guesses: Sequence[str]) -> dict[str, float]:
    right = Counter(a for a, b in zip(truth, guesses, strict=True) if a == b)
    return {name: 100 * right[name] / count for name, count in sorted(Counter(truth).items())}


def evaluation(
    scorer: "Scorer", clips: FeatureSet, untaught: Sequence[str], unlearned: Counter[str]
) -> Evaluation:
    """Score the clips. `unlearned` counts, by class, those that were left out before."""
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
