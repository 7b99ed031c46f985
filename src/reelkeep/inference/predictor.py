"""The predictor, which predicting, evaluating, timelines, watching and serving all use.

It turns scores and familiarity into answers. Its backend computes them, from a model or an export.
"""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, repeat
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from reelkeep.core.arrays import BATCH, Floats, Pixels
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.results import ClassScore, Prediction
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import class_name
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.model.configure import check_requirements
from reelkeep.model.model import Model
from reelkeep.model.rejection import UNKNOWN, warn_of_poor_catch

if TYPE_CHECKING:
    from reelkeep.inference.transitions import TransitionModel
    from reelkeep.inference.windows import FittedFrame, Window
    from reelkeep.inference.zero_shot import ZeroShot

log = logging.getLogger(__name__)

ClipOutput = tuple[str, Floats, float | None]
"""A clip's name, its probability for each class, and its familiarity if that was measured."""
WindowOutput = tuple["Window", Floats, float]
"""The same for a window."""


class Decision(NamedTuple):
    """The label of a clip, a window or a frame. `unknown` tells a rejection from such a class."""

    label: str
    unknown: bool
    score: float


class WindowPrediction(NamedTuple):
    """A window, its decision, and its score for every class."""

    window: "Window"
    decision: Decision
    scores: Floats


class Calibration(Protocol):
    """What is known of the familiarity of taught clips. `Familiarity` describes the members."""

    @property
    def uncalibrated_reason(self) -> str | None: ...

    def threshold(self, rate: float) -> float: ...

    def expected_catch(self, threshold: float) -> float | None: ...

    def strangeness(self, familiarity: float) -> float: ...


class Backend(Protocol):
    """Computes scores and familiarity. Its scores are in the order of `names`."""

    names: list[str]
    calibration: Calibration
    clip_seconds: float | None  # The median length of the training clips.
    progress: Progress

    @property
    def specs(self) -> Sequence[FeatureSpec]:
        """How each encoder takes its frames."""

    @property
    def transitions(self) -> "TransitionModel | None":
        """How the classes follow each other, if the training clips showed that."""

    @property
    def reuses_frames(self) -> bool:
        """Whether a further window over the same frames costs little."""

    def load(self) -> None:
        """Load whatever the first clip or window would have to wait for."""

    def untaught(self, names: Sequence[str]) -> list[str]:
        """Return those of the names that need zero-shot scores, or refuse to give any."""

    def score_clips(
        self, data: Sequence[DataSet], skip_bad: bool, untaught: Sequence[str], measure: bool
    ) -> Iterable[ClipOutput]:
        """The `untaught` classes come last. Familiarity is needed only with `measure`."""

    def score_window(self, start: int, frames: Sequence["FittedFrame"]) -> WindowOutput:
        """Score one window at once."""

    def score_windows(self, pictures: Iterable[Pixels], stride: int) -> Iterator[WindowOutput]:
        """Score the windows of a recording. This may read ahead."""


B = TypeVar("B", bound=Backend, covariant=True)


@dataclass(frozen=True)
class Predictor(Generic[B]):
    """Labels clips and windows. One whose familiarity is below `threshold` is unknown."""

    backend: B
    threshold: float | None = None
    _warned: threading.Event = field(default_factory=threading.Event)  # Its copies share this.

    @property
    def names(self) -> list[str]:
        return self.backend.names

    @property
    def window_frames(self) -> int:
        return max(spec.frames for spec in self.backend.specs)

    def rejecting(self, reject: bool | None, rate: float) -> Self:
        """Return a predictor that rejects about `rate` percent of taught classes' clips.

        With None it rejects if it can. It warns once if it can reject next to nothing.
        """
        calibration = self.backend.calibration
        if reject is None and (reason := calibration.uncalibrated_reason):
            log.warning("Nothing is marked unknown: %s.", reason)
            reject = False
        if reject is False:
            return replace(self, threshold=None)
        threshold = calibration.threshold(rate)
        if not self._warned.is_set() and warn_of_poor_catch(calibration.expected_catch(threshold)):
            self._warned.set()
        return replace(self, threshold=threshold)

    def predict(
        self, data: Sequence[DataSet], top: int, skip_bad: bool, untaught: Sequence[str]
    ) -> list[Prediction]:
        outputs = self.backend.score_clips(data, skip_bad, untaught, self.threshold is not None)
        return [self.ranked(output, top, untaught) for output in outputs]

    def ranked(self, output: ClipOutput, top: int, untaught: Sequence[str]) -> Prediction:
        """List a clip's best classes. It is never unknown if one of the `untaught` won."""
        (clip, scores, familiarity), names = output, [*self.names, *untaught]
        order = np.argsort(-scores, kind="stable")[:top]
        best = tuple(ClassScore(names[i], float(scores[i])) for i in order)
        if best[0].label in untaught:
            label, unknown, score = best[0].label, False, best[0].score
        else:
            label, unknown, score = self._decision(scores[: len(self.names)], familiarity)
        return Prediction(clip, label, score, best, unknown, familiarity)

    def predict_window(self, start: int, frames: Sequence["FittedFrame"]) -> WindowPrediction:
        return self.decided(self.backend.score_window(start, frames))

    def predict_windows(
        self, pictures: Iterable[Pixels], stride: int
    ) -> Iterator[WindowPrediction]:
        return map(self.decided, self.backend.score_windows(pictures, stride))

    def decided(self, output: WindowOutput) -> WindowPrediction:
        window, scores, familiarity = output
        return WindowPrediction(window, self._decision(scores, familiarity), scores)

    def _decision(self, scores: Floats, familiarity: float | None) -> Decision:
        if self.threshold is not None and familiarity is not None and familiarity < self.threshold:
            return Decision(UNKNOWN, True, self.backend.calibration.strangeness(familiarity))
        return Decision(self.names[scores.argmax()], False, float(scores.max()))


class ModelBackend:
    """Runs a model's own encoders and classifier. Threads may score side by side."""

    def __init__(self, model: Model) -> None:
        self.model, self.names, self.progress = model, model.names, model.source.progress
        self.calibration: Calibration = model.familiarity
        self.clip_seconds = model.record.median_seconds
        self.needs_frames: bool = model.classifier.settings.needs().frames
        model.classifier.prepare()

    @property
    def encodings(self) -> list[LocalEncoding]:
        return self.model.source.for_video.local_encodings()

    @cached_property
    def specs(self) -> list[FeatureSpec]:
        return [encoding.spec for encoding in self.encodings]

    @cached_property
    def transitions(self) -> "TransitionModel | None":
        from reelkeep.inference.transitions import TransitionModel

        return TransitionModel.of(self.model.record, self.names)

    @property
    def reuses_frames(self) -> bool:
        return all(spec.per_frame for spec in self.specs) and not self.needs_frames

    def load(self) -> None:
        for encoding in self.encodings:
            encoding.load()

    def untaught(self, names: Sequence[str]) -> list[str]:
        wanted = set(map(class_name, names))
        if "" in wanted:
            raise DataError("A zero-shot class name is empty.")
        if untaught := sorted(wanted - set(self.names)):
            self._zero_shot  # noqa: B018  Refused now, not after encoding.
        return untaught

    def features(self, data: DataSet, skip_bad: bool) -> FeatureSet:
        source = self.model.source.resolved_for(data)
        check_requirements(self.model.record, data)
        return source.features(source.identify(data), augment=False, skip_bad=skip_bad)

    def score_clips(
        self, data: Sequence[DataSet], skip_bad: bool, untaught: Sequence[str], measure: bool
    ) -> Iterator[ClipOutput]:
        for clips in data:
            yield from self.score_features(self.features(clips, skip_bad), untaught, measure)

    def score_features(
        self, clips: FeatureSet, untaught: Sequence[str], measure: bool
    ) -> Iterator[ClipOutput]:
        """Score a few clips at a time, so that memory does not grow with clips x classes."""
        familiarities: Iterator[float | None] = repeat(None)
        if measure and len(clips):
            familiarities = iter(self.model.familiarity.measure(clips.features).tolist())
        for chunk, scores in self.model.scored_chunks(clips):
            if untaught:
                scores = self._zero_shot.beside(scores, chunk.features, self.names, untaught)
            yield from zip(chunk.ids, scores, familiarities, strict=False)

    def score_window(self, start: int, frames: Sequence["FittedFrame"]) -> WindowOutput:
        from reelkeep.inference.windows import encoded_window

        return next(self.score_encoded([encoded_window(start, frames, self.encodings)]))

    def score_windows(self, pictures: Iterable[Pixels], stride: int) -> Iterator[WindowOutput]:
        from reelkeep.inference.windows import encoded_windows

        return self.score_encoded(encoded_windows(pictures, self.encodings, stride))

    def score_encoded(self, windows: Iterable["Window"]) -> Iterator[WindowOutput]:
        model, windows = self.model, iter(windows)
        while batch := list(islice(windows, 1 if self.needs_frames else BATCH)):
            features = np.stack([window.features for window in batch])
            scores = model.scores(features, lambda rows: np.array([batch[n].frames for n in rows]))
            yield from zip(batch, scores, model.familiarity.measure(features), strict=True)

    @cached_property
    def _zero_shot(self) -> "ZeroShot":
        from reelkeep.inference.zero_shot import ZeroShot

        return ZeroShot(self.model.record)
