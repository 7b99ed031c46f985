"""Running an exported model."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelkeep.core.arrays import Floats, Pixels, uniform_frames
from reelkeep.core.errors import (
    DataError,
    ModelError,
    Option,
    Remedy,
    SettingsError,
    UnusableClipsError,
    VideoError,
)
from reelkeep.core.progress import Progress, choose_progress
from reelkeep.core.results import Problem
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.reading import PathLike
from reelkeep.data.sources import DataSet
from reelkeep.encoders.onnx.runtime import cpu_session
from reelkeep.encoders.views import Frames, View, sample_view
from reelkeep.inference.api import PredictionMethods
from reelkeep.inference.predictor import Backend, Calibration, ClipOutput, Predictor, WindowOutput
from reelkeep.inference.transitions import TransitionModel
from reelkeep.inference.windows import FittedFrame, Window, fitted_frame, slide
from reelkeep.model.rejection import require_threshold

log = logging.getLogger(__name__)

METADATA_KEY = "reelkeep"
OUTPUTS = ["scores", "familiarity", "features"]
RATES = np.linspace(0, 100, 201)  # The reject rates whose thresholds an export stores.


class Export(PredictionMethods):
    """A model that `Learner.export` wrote. It needs no torch, no backbone and no cache.

    It has the `predict`, `timeline` and `watch` of `Learner`.

    Args:
        path: The `.onnx` file.
        progress: Whether to show long work on standard error.

    Raises:
        ModelError: The file is no export, or is damaged.
    """

    def __init__(self, path: PathLike, *, progress: bool = True) -> None:
        self._prepared = Predictor(_ExportBackend(Path(path), choose_progress(progress)))

    @property
    def classes(self) -> list[str]:
        """The class names, in alphabetical order."""
        return list(self._prepared.names)

    def _predictor(self) -> Predictor[Backend]:
        return self._prepared


def input_names(specs: Sequence[FeatureSpec]) -> list[str]:
    return [f"frames_{number}" for number in range(len(specs))] if specs[1:] else ["frames"]


class _ExportBackend:
    """Runs the graph on one clip or window at a time. `Backend` describes its members."""

    reuses_frames = False

    def __init__(self, path: Path, progress: Progress) -> None:
        import onnx
        from google.protobuf.message import DecodeError

        try:
            model = onnx.load_from_string(path.read_bytes())
            about = json.loads({p.key: p.value for p in model.metadata_props}[METADATA_KEY])
        except OSError as error:
            raise ModelError(f"cannot be read: {error.strerror}.", input=path) from None
        except (DecodeError, KeyError, ValueError):
            raise ModelError(
                "damaged, or no export of reelkeep.", "Export again.", input=path
            ) from None
        try:
            own = about["running"]
            self.specs = list(map(FeatureSpec.model_validate, own["encoders"]))
        except (KeyError, ValueError):
            raise ModelError(
                f"reelkeep {about.get('reelkeep')} exported this in a form that only its example "
                "can run.",
                "Export the model again.",
                input=path,
            ) from None
        self.names, self.clip_seconds, self.progress = about["labels"], own["window"], progress
        self.transitions = TransitionModel(*map(np.array, own["habits"])) if own["habits"] else None
        self.calibration: Calibration = _StoredCalibration(
            own["uncalibrated_reason"], own["thresholds"], own["expected_catches"]
        )
        # A stored export may compute its features without listing them as an output.
        for name in OUTPUTS[len(model.graph.output) :]:
            model.graph.output.add(name=name)
        self._session = cpu_session(model.SerializeToString())

    def load(self) -> None:
        """The graph is loaded from the start."""

    def untaught(self, names: Sequence[str]) -> list[str]:
        if names:
            raise SettingsError(
                "An export has no text encoder.",
                Remedy("Use the model for {}.", Option("zero_shot")),
            )
        return []

    def score_clips(
        self, data: Sequence[DataSet], skip_bad: bool, untaught: Sequence[str], measure: bool
    ) -> list[ClipOutput]:
        clips, outputs, problems = _clips_of(data), list[ClipOutput](), list[Problem]()
        with self.progress.stage("Predicting", len(clips)) as advance:
            for clip in clips:
                try:
                    scores, familiarity, _ = self._run(self._fitted(clip))
                    outputs.append((clip.name, scores, familiarity if measure else None))
                except VideoError as error:
                    problems.append(clip.problem(error.problem.cause))
                advance()
        if problems and not skip_bad:
            raise UnusableClipsError(problems)
        for problem in problems:
            log.warning("Skipped %s", problem)
        return outputs

    def score_window(self, start: int, frames: Sequence[FittedFrame]) -> WindowOutput:
        scores, familiarity, features = self._run(
            [
                np.stack([frames[n].fitted[at] for n in uniform_frames(len(frames), spec.frames)])
                for at, spec in enumerate(self.specs)
            ]
        )
        return Window(start, features, [frame.fitted[0] for frame in frames]), scores, familiarity

    def score_windows(self, pictures: Iterable[Pixels], stride: int) -> Iterator[WindowOutput]:
        frames = (fitted_frame(picture, self.specs) for picture in pictures)
        length = max(spec.frames for spec in self.specs)
        return (self.score_window(*window) for window in slide(frames, length, stride))

    def _fitted(self, clip: Clip) -> list[Pixels]:
        if clip.fault:
            raise VideoError(clip.name, clip.fault)
        samples = [sample_view(clip, View(), spec) for spec in self.specs]
        for cause in filter(None, [samples[0].damage, *samples[0].doubts]):
            log.warning("%s", clip.problem(cause))
        return list(map(Frames.fit, samples, self.specs))

    def _run(self, clips: Sequence[Pixels]) -> tuple[Floats, float, Floats]:
        """Return the scores, familiarity and features of a clip, given as each encoder's input."""
        inputs = dict(zip(input_names(self.specs), clips, strict=True))
        scores, familiarity, features = self._session.run(OUTPUTS, inputs)
        return scores.astype(float), familiarity.item(), features


@dataclass(frozen=True)
class _StoredCalibration:
    """The sequences are those of the reject rates in `RATES`. One class has no expected catch."""

    uncalibrated_reason: str | None
    thresholds: Sequence[float]
    expected_catches: Sequence[float | None]

    def threshold(self, rate: float) -> float:
        require_threshold(rate, self.uncalibrated_reason)
        return float(np.interp(rate, RATES, self.thresholds))

    def expected_catch(self, threshold: float) -> float | None:
        nearest = int(np.abs(np.subtract(self.thresholds, threshold)).argmin())
        return self.expected_catches[nearest]

    def strangeness(self, familiarity: float) -> float:
        return 1 - float(np.interp(familiarity, self.thresholds, RATES)) / 100


def _clips_of(sets: Sequence[DataSet]) -> list[Clip]:
    clips: list[Clip] = []
    for data in sets:
        if not isinstance(data, ClipSet):
            raise DataError(
                "an export takes video.", "Use the model for features.", input=data.source
            )
        clips += data.clips
    return clips
