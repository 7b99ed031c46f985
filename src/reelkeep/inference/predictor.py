"""Predict: score clips with a snapshot, and rank their classes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import SettingsError
from reelkeep.core.results import ClassScore, Prediction
from reelkeep.data.feature_set import FeatureSet, subset
from reelkeep.model.model import CLIPS_PER_CHUNK, Model
from reelkeep.model.rejection import UNKNOWN, warn_of_poor_catch

if TYPE_CHECKING:
    from reelkeep.inference.zero_shot import ZeroShot


class Scorer:
    """A model that is ready to predict."""

    def __init__(self, model: Model) -> None:
        self.model, self.record, self.names = model, model.record, model.names
        self.needs_frames: bool = model.classifier.settings.needs().frames
        self.familiarity = model.familiarity
        self._warned_of_rejection = False
        model.classifier.prepare()

    def threshold(self, rate: float) -> float:
        """Return the threshold of familiarity, and warn once if it can reject next to nothing."""
        threshold = self.familiarity.threshold(rate)
        self._warned_of_rejection = self._warned_of_rejection or warn_of_poor_catch(
            self.familiarity.expected_catch(threshold)
        )
        return threshold

    def scores(self, clips: FeatureSet, untaught: Sequence[str] = ()) -> Iterator[Floats]:
        """Yield each clip's probabilities, for the classes in `names` and then the `untaught`.

        They are computed in chunks, so that memory does not grow with clips x classes.
        """
        for chunk, scores in self.model.scored_chunks(clips):
            if untaught:
                scores = self.zero_shot.beside(scores, chunk.features, self.names, untaught)
            yield from scores

    def labels(self, clips: FeatureSet, untaught: Sequence[str] = ()) -> list[str]:
        names = [*self.names, *untaught]
        return [names[scores.argmax()] for scores in self.scores(clips, untaught)]

    def selector_accuracy(self, *sets: FeatureSet) -> float | None:
        """Return the percentage of clips that get their own task's prompts, if any are chosen."""
        number = {name: label for label, name in enumerate(self.record.names)}
        hits: list[bool] = []
        for clips in sets:
            taught = [row for row, name in enumerate(clips.labels) if name in number]
            for start in range(0, len(taught), CLIPS_PER_CHUNK):
                rows = taught[start : start + CLIPS_PER_CHUNK]
                labels = np.array([number[clips.labels[row]] for row in rows])
                found = self.model.classifier.selects_own_task(subset(clips.features, rows), labels)
                if found is None:
                    return None
                hits += found.tolist()
        return 100 * sum(hits) / len(hits) if hits else None

    @cached_property
    def zero_shot(self) -> "ZeroShot":
        from reelkeep.inference.zero_shot import ZeroShot

        return ZeroShot(self.record.source, self.record.settings.get("template", "{}"))


def predictions(
    scorer: Scorer, clips: FeatureSet, top: int, untaught: Sequence[str], threshold: float | None
) -> Iterator[Prediction]:
    """Rank each clip's classes. Below `threshold` it is unknown, unless a zero-shot class won."""
    names = [*scorer.names, *untaught]
    rejects = threshold is not None and len(clips) > 0
    familiarities = scorer.familiarity.measure(clips.features).tolist() if rejects else []
    for row, scores in enumerate(scorer.scores(clips, untaught)):
        prediction = ranked(clips.ids[row], names, scores, top)
        if threshold is not None:
            least = -math.inf if prediction.label in untaught else threshold
            strangeness = scorer.familiarity.strangeness
            prediction = with_familiarity(prediction, familiarities[row], least, strangeness)
        yield prediction


def require_top(top: int) -> None:
    if top < 1:
        raise SettingsError(f"top must be at least 1, not {top}.")


def ranked(clip: str, names: Sequence[str], scores: Floats, top: int) -> Prediction:
    order = np.argsort(-scores, kind="stable")[:top]
    best = tuple(ClassScore(names[i], float(scores[i])) for i in order)
    return Prediction(clip, best[0].label, best[0].score, best, False, None)


def with_familiarity(
    prediction: Prediction,
    familiarity: float,
    threshold: float,
    strangeness: Callable[[float], float],
) -> Prediction:
    if familiarity < threshold:
        score = strangeness(familiarity)
        prediction = replace(prediction, label=UNKNOWN, score=score, unknown=True)
    return replace(prediction, familiarity=familiarity)
