"""The predictor, which predicting, evaluating, timelines, watching and serving all use.

It turns scores and familiarity into answers. Its backend computes them, from a model or an export.
"""

import copy
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from reelkeep.core.arrays import BATCH, Floats, Pixels
from reelkeep.core.errors import DataError
from reelkeep.core.progress import Progress
from reelkeep.core.results import AlertRule, ClassScore, Prediction
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip, ClipSet, class_name
from reelkeep.data.feature_set import FeatureSet, Rows, mapped
from reelkeep.data.identity import identify
from reelkeep.data.sources import DataSet
from reelkeep.encoders.cache import FeatureCache, camera_group
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.model.configure import check_requirements
from reelkeep.model.model import Model
from reelkeep.model.rejection import UNKNOWN, without_offset
from reelkeep.model.thresholds import Calibrations, Thresholds

if TYPE_CHECKING:
    from reelkeep.inference.transitions import TransitionModel
    from reelkeep.inference.windows import FittedFrame, Window, WindowEncoding
    from reelkeep.inference.zero_shot import ZeroShot
    from reelkeep.model.onset import OnsetDetector

log = logging.getLogger(__name__)

LIVE_REJECT_RATE, HIGHEST_LIVE_THRESHOLD = 2, 0.85

Measure = tuple[float, float]
"""A clip's familiarity, and its scene distance."""
ClipOutput = tuple[str, Floats, Measure | None]
"""A clip's name, its probability for each class, and its measure if that was taken."""
WindowOutput = tuple["Window", Floats, Measure]
"""The same for a window, whose features are without the camera's offset."""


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


class Backend(Protocol):
    """Computes scores and familiarity. Its scores are in the order of `names`."""

    names: list[str]
    calibrations: Calibrations
    alerts: Mapping[str, AlertRule]
    cameras: Collection[str]  # Those that `for_camera` takes.
    progress: Progress

    @property
    def window_seconds(self) -> float | None:
        """The usual length of a window, if the training clips' lengths are known."""

    @property
    def specs(self) -> Sequence[FeatureSpec]:
        """How each encoder takes its frames."""

    @property
    def transitions(self) -> "TransitionModel | None":
        """How the classes follow each other, if the training clips showed that."""

    @property
    def onsets(self) -> Mapping[str, "OnsetDetector"]:
        """The onset detectors of the alerts that have one."""

    @property
    def reuses_frames(self) -> bool:
        """Whether a further window over the same frames costs little."""

    def for_camera(self, name: str) -> Self:
        """Return the backend for a camera that the model was calibrated to, or refuse."""

    def caching(self, recording: Clip) -> Self:
        """Return a backend that keeps the features of this recording's windows, if it can."""

    def take_encoders(self, older: "Backend") -> None:
        """Share those of an earlier state's loaded encoders that are this one's too."""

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
    """Labels clips and windows. Without `thresholds`, none is unknown.

    With `allows_new_camera`, they give way for a recording or a stream whose scene is new.
    """

    backend: B
    thresholds: Thresholds | None = None
    allows_new_camera: bool = False

    @property
    def names(self) -> list[str]:
        return self.backend.names

    @property
    def window_frames(self) -> int:
        from reelkeep.inference.windows import window_length

        return window_length(self.backend.specs)

    def for_camera(self, name: str | None) -> Self:
        """Return a predictor for a calibrated camera. It rejects nothing yet."""
        return self if name is None else type(self)(self.backend.for_camera(class_name(name)))

    def rejecting(self, reject: bool | None, rate: float) -> Self:
        """Return a predictor that rejects about `rate` percent of taught classes' clips.

        With None it rejects if it can, and allows for a new camera.
        """
        calibrations = self.backend.calibrations
        if reject is None and (reason := calibrations.anywhere.uncalibrated_reason):
            log.warning("Nothing is marked unknown: %s.", reason)
            reject = False
        thresholds = None if reject is False else calibrations.at(rate)
        return replace(self, thresholds=thresholds, allows_new_camera=reject is None)

    def for_live_clips(self) -> Self:
        """Return a predictor that rejects less, for clips that a webcam cuts at any moment.

        Clips that were recorded in one take are nearly copies, and set a threshold that a nudge
        of the camera would cross.
        """
        calibrations = self.backend.calibrations
        own = calibrations.at(LIVE_REJECT_RATE).scaled(calibrations.window_level)
        anywhere, in_taught_scene = (min(each, HIGHEST_LIVE_THRESHOLD) for each in own[:2])
        return replace(self, thresholds=Thresholds(anywhere, in_taught_scene, own.scene_distance))

    def predict(
        self, data: Sequence[DataSet], top: int, skip_bad: bool, untaught: Sequence[str]
    ) -> list[Prediction]:
        outputs = self.backend.score_clips(data, skip_bad, untaught, self.thresholds is not None)
        return [self.ranked(output, top, untaught) for output in outputs]

    def ranked(self, output: ClipOutput, top: int, untaught: Sequence[str]) -> Prediction:
        """List a clip's best classes. It is never unknown if one of the `untaught` won."""
        (clip, scores, measure), names = output, [*self.names, *untaught]
        order = np.argsort(-scores, kind="stable")[:top]
        best = tuple(ClassScore(names[i], float(scores[i])) for i in order)
        if best[0].label in untaught:
            label, unknown, score = best[0].label, False, best[0].score
        else:
            label, unknown, score = self._decision(scores[: len(self.names)], measure)
        return Prediction(clip, label, score, best, unknown, measure[0] if measure else None)

    def decided(self, output: WindowOutput) -> WindowPrediction:
        window, scores, measure = output
        return WindowPrediction(window, self._decision(scores, measure), scores)

    def _decision(self, scores: Floats, measure: Measure | None) -> Decision:
        if self.thresholds and measure and self.thresholds.rejects(*measure):
            return Decision(UNKNOWN, True, self.backend.calibrations.strangeness(*measure))
        return Decision(self.names[scores.argmax()], False, float(scores.max()))


class ModelBackend:
    """Runs a model's own encoders and classifier. Threads may score side by side."""

    def __init__(self, model: Model, camera: str | None = None) -> None:
        self.model, self.names, self.progress = model, model.names, model.source.progress
        self.calibrations, self.offset = model.calibrations_for(camera), model.offset(camera)
        self.needs_frames: bool = model.classifier.settings.needs().frames
        self.alerts: Mapping[str, AlertRule] = model.record.alerts
        self.cameras: Collection[str] = model.record.cameras.keys()
        self._camera = camera
        self._cached: Sequence[WindowEncoding] = ()
        model.classifier.prepare()

    @property
    def window_seconds(self) -> float | None:
        return self.model.window_seconds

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

    @cached_property
    def onsets(self) -> Mapping[str, "OnsetDetector"]:
        from reelkeep.model.onset import detectors

        return detectors(self.alerts, self.model.classifier.shape, self.model.onset_arrays)

    @property
    def reuses_frames(self) -> bool:
        return all(spec.reuses_frames for spec in self.specs) and not self.needs_frames

    def for_camera(self, name: str) -> Self:
        return type(self)(self.model, name)

    def caching(self, recording: Clip) -> Self:
        from reelkeep.encoders.window_cache import CachedEncoding

        own, (cache, whole) = copy.copy(self), self.cache_for(recording)
        own._cached = [CachedEncoding(e, cache, whole) for e in self.encodings] if cache else ()
        return own

    def cache_for(self, *stretches: Clip) -> tuple[FeatureCache | None, str]:
        """Return the cache, and the hash under which it is to keep one recording's windows.

        Forgetting the camera, or the group of any of the recording's stretches, then erases them.
        """
        if not (cache := self.model.source.cache):
            return None, ""
        if not (first := stretches[0]).whole_hash:
            (first,) = identify(ClipSet(first.name, (first,)), Progress()).clips
        groups = {clip.group for clip in stretches}
        groups |= {camera_group(self._camera)} if self._camera else set()
        cache.tag(replace(first, hash=first.whole_hash, group=each) for each in groups)
        return cache, first.whole_hash

    def take_encoders(self, older: Backend) -> None:
        if isinstance(older, ModelBackend):
            self.model.source.for_video.share(older.encodings)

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
        clips = source.features(source.identify(data), augment=False, skip_bad=skip_bad)
        if self.offset is None:
            return clips
        return replace(clips, features=mapped(self._corrected, clips.features))

    def score_clips(
        self, data: Sequence[DataSet], skip_bad: bool, untaught: Sequence[str], measure: bool
    ) -> Iterator[ClipOutput]:
        for clips in data:
            yield from self.score_features(self.features(clips, skip_bad), untaught, measure)

    def score_features(
        self, clips: FeatureSet, untaught: Sequence[str], measure: bool
    ) -> Iterator[ClipOutput]:
        """Score a few clips at a time, so that memory does not grow with clips x classes."""
        measures = self._measures(clips.features) if measure and len(clips) else repeat(None)
        for chunk, scores in self.model.scored_chunks(clips):
            if untaught:
                scores = self._zero_shot.beside(scores, chunk.features, self.names, untaught)
            yield from zip(chunk.ids, scores, measures, strict=False)

    def score_window(self, start: int, frames: Sequence["FittedFrame"]) -> WindowOutput:
        from reelkeep.inference.windows import encoded_window

        return next(self.score_encoded([encoded_window(start, frames, self.encodings)]))

    def score_windows(self, pictures: Iterable[Pixels], stride: int) -> Iterator[WindowOutput]:
        from reelkeep.inference.windows import encoded_windows

        return self.score_encoded(encoded_windows(pictures, self._cached or self.encodings, stride))

    def score_encoded(self, windows: Iterable["Window"]) -> Iterator[WindowOutput]:
        model, windows = self.model, iter(windows)
        while batch := list(islice(windows, 1 if self.needs_frames else BATCH)):
            features = self._corrected(np.stack([window.features for window in batch]))
            scores = model.scores(features, lambda rows: np.array([batch[n].frames for n in rows]))
            corrected = (w._replace(features=own) for w, own in zip(batch, features, strict=True))
            yield from zip(corrected, scores, self._measures(features), strict=True)

    def _corrected(self, features: Floats) -> Floats:
        return features if self.offset is None else without_offset(features, self.offset)

    def _measures(self, features: Rows) -> Iterator[Measure]:
        familiarities, distances = self.model.measure(features)
        return zip(familiarities.tolist(), distances.tolist(), strict=True)

    @cached_property
    def _zero_shot(self) -> "ZeroShot":
        from reelkeep.inference.zero_shot import ZeroShot

        return ZeroShot(self.model.record)
