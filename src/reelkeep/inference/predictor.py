"""Predict: score clips with a snapshot, and rank their classes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from reelkeep.core.arrays import Floats, FramesOf
from reelkeep.core.errors import SettingsError
from reelkeep.core.progress import Progress
from reelkeep.core.results import ClassScore, Prediction
from reelkeep.data.feature_set import FeatureSet, Rows, subset
from reelkeep.encoders.views import ClipFrames
from reelkeep.model.configure import method_settings
from reelkeep.model.model import Snapshot
from reelkeep.model.registry import scoring_without_torch
from reelkeep.model.rejection import UNKNOWN, Familiarity, warn_of_poor_catch

if TYPE_CHECKING:
    from torch import nn

    from reelkeep.inference.zero_shot import ZeroShot
    from reelkeep.research.methods.base import Method

CLIPS_PER_CHUNK = 256


class Scorer:
    """A snapshot that is ready to predict. It imports torch only if its method needs that."""

    def __init__(self, snapshot: Snapshot, device: str, progress: Progress | None = None) -> None:
        self.record = snapshot.record
        # In the order of their names, so that a tie does not depend on the order of learning.
        self.names = sorted(self.record.names)
        self.columns = np.argsort(np.array(self.record.names, object))
        self._snapshot, self._device, settings = snapshot, device, method_settings(self.record)
        self.needs_frames: bool = settings.needs().frames
        scoring = scoring_without_torch(self.record.method)
        self._score = scoring and scoring(settings, self.record.source.shape, snapshot.state)
        if not scoring or device not in ("auto", "cpu"):
            self.predictor  # noqa: B018  A device that is not there is refused now.
        self.familiarity = Familiarity.of(snapshot)
        self._progress = progress or Progress()
        self._warned_of_rejection = False

    @cached_property
    def predictor(self) -> "nn.Module":
        return self._method.predictor()

    @cached_property
    def _method(self) -> "Method[Any]":
        from reelkeep.model.restore import restore

        return restore(self._snapshot, self._device)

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
        # A method that runs the encoder shares all clips out among ranks, under one progress bar.
        size = len(clips) if self.needs_frames else CLIPS_PER_CHUNK
        for start in range(0, len(clips), max(size, 1)):
            chunk = clips.select(range(start, min(start + size, len(clips))))
            frames = ClipFrames(chunk.clips, chunk.encoders[0], hold=False) if chunk.clips else None
            scores = self.scores_of(chunk.features, frames, self._progress)
            if untaught:
                scores = self.zero_shot.beside(scores, chunk.features, self.names, untaught)
            yield from scores

    def scores_of(
        self, features: Rows, frames: FramesOf | None, progress: Progress | None = None
    ) -> Floats:
        """Return probabilities (clips, classes). `frames` decodes rows for a method that asks."""
        if self._score:
            own: Floats = self._score(features)
            return own[:, self.columns]
        from reelkeep.inference.torch_scores import score, score_frames

        device = self._method.device
        if frames and self.needs_frames:
            scores = score_frames(self.predictor, features, frames, device, progress or Progress())
        else:
            scores = score(self.predictor, features, device)
        return scores[:, self.columns]

    def labels(self, clips: FeatureSet, untaught: Sequence[str] = ()) -> list[str]:
        names = [*self.names, *untaught]
        return [names[scores.argmax()] for scores in self.scores(clips, untaught)]

    def selector_accuracy(self, *sets: FeatureSet) -> float | None:
        """Return the percentage of clips that get their own task's prompts, if any are chosen."""
        from reelkeep.research.methods.diagnostics import SelectsTasks

        if not isinstance(self._method, SelectsTasks):
            return None
        number = {name: label for label, name in enumerate(self.record.names)}
        hits: list[bool] = []
        for clips in sets:
            taught = [row for row, name in enumerate(clips.labels) if name in number]
            for start in range(0, len(taught), CLIPS_PER_CHUNK):
                rows = taught[start : start + CLIPS_PER_CHUNK]
                labels = np.array([number[clips.labels[row]] for row in rows])
                found = self._method.selects_own_task(subset(clips.features, rows), labels)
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
