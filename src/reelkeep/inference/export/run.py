"""Running an exported model."""

import json
import logging
import threading
from collections.abc import Generator, Iterable, Sequence
from copy import copy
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
from reelkeep.core.progress import choose_progress
from reelkeep.core.results import Prediction, Problem, Timeline, WatchEvent
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.reading import PathLike
from reelkeep.data.sources import Inputs, open_inputs
from reelkeep.encoders.onnx.runtime import cpu_session
from reelkeep.encoders.views import Frames, View, sample_view
from reelkeep.inference.export.description import METADATA_KEY, OUTPUTS, RATES, input_names
from reelkeep.inference.judge import Judge
from reelkeep.inference.predictor import ranked, require_top, with_familiarity
from reelkeep.inference.smoothing import Habits, Judged
from reelkeep.inference.timeline import make_timeline
from reelkeep.inference.watch import Watch
from reelkeep.inference.windows import Frame, Window
from reelkeep.model.rejection import REJECT_RATE, require_threshold, warn_of_poor_catch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredCalibration:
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


class ExportJudge(Judge):
    def __init__(self, path: Path) -> None:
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
        self.names, self.median_seconds = about["labels"], own["window"]
        self.habits = Habits(*map(np.array, own["habits"])) if own["habits"] else None
        self.calibration = StoredCalibration(
            own["uncalibrated_reason"], own["thresholds"], own["expected_catches"]
        )
        # A stored export may compute its features without listing them as an output.
        for name in OUTPUTS[len(model.graph.output) :]:
            model.graph.output.add(name=name)
        self._session = cpu_session(model.SerializeToString())

    def run(self, clips: Sequence[Pixels]) -> tuple[Floats, float, Floats]:
        """Return the scores, familiarity and features of a clip, given as each encoder's input."""
        inputs = dict(zip(input_names(self.specs), clips, strict=True))
        scores, familiarity, features = self._session.run(OUTPUTS, inputs)
        return scores.astype(float), familiarity.item(), features

    def one(self, start: int, frames: Sequence[Frame]) -> Judged:
        scores, familiarity, features = self.run(
            [
                np.stack([frames[n].fitted[at] for n in uniform_frames(len(frames), spec.frames)])
                for at, spec in enumerate(self.specs)
            ]
        )
        window = Window(start, features, [frame.fitted[0] for frame in frames])
        return self.judged(window, scores, familiarity)


class Export:
    """A model that `Learner.export` wrote. It needs no torch, no backbone and no cache.

    Its methods take the same arguments as those of `Learner`.

    Args:
        path: The `.onnx` file.
        progress: Whether to show long work on standard error.

    Raises:
        ModelError: The file is no export, or is damaged.
    """

    def __init__(self, path: PathLike, *, progress: bool = True) -> None:
        self._judge, self._progress = ExportJudge(Path(path)), choose_progress(progress)
        self._warned_of_rejection = False

    @property
    def classes(self) -> list[str]:
        """The class names, in alphabetical order."""
        return list(self._judge.names)

    def predict(
        self,
        inputs: Inputs,
        *,
        top: int = 5,
        skip_bad: bool = False,
        zero_shot: str | Iterable[str] = (),
        reject: bool = False,
        reject_rate: float = REJECT_RATE,
    ) -> list[Prediction]:
        """Name the action in each clip. An export takes no feature files and no `zero_shot`."""
        require_top(top)
        if zero_shot:
            raise SettingsError(
                "An export has no text encoder.",
                Remedy("Use the model for {}.", Option("zero_shot")),
            )
        judge, clips = self._rejecting(reject, reject_rate), _clips_of(inputs)
        predictions, problems = [], list[Problem]()
        with self._progress.stage("Predicting", len(clips)) as advance:
            for clip in clips:
                try:
                    predictions.append(_prediction(judge, clip, top))
                except VideoError as error:
                    problems.append(clip.problem(error.problem.cause))
                advance()
        if problems and not skip_bad:
            raise UnusableClipsError(problems)
        for problem in problems:
            log.warning("Skipped %s", problem)
        return predictions

    def timeline(
        self,
        recording: PathLike,
        *,
        window: float | None = None,
        stride: float | None = None,
        reject: bool | None = None,
        reject_rate: float = REJECT_RATE,
    ) -> Timeline:
        """Split a recording into labelled segments. The default stride is half a window."""
        judge = self._rejecting(reject, reject_rate)
        return make_timeline(recording, judge, window, stride, self._progress)

    def watch(
        self,
        source: PathLike | int,
        *,
        window: float | None = None,
        stride: float | None = None,
        hold: float | None = None,
        reject: bool | None = None,
        reject_rate: float = REJECT_RATE,
        wait: bool = False,
        metrics: str | int | None = None,
        stop: threading.Event | None = None,
    ) -> Generator[WatchEvent, None, None]:
        """Watch a camera or a stream, and yield an event whenever an action starts or ends."""
        judge = self._rejecting(reject, reject_rate)
        return Watch(judge, source, window, stride, hold).events(wait, metrics, stop)

    def _rejecting(self, reject: bool | None, rate: float) -> ExportJudge:
        judge = copy(self._judge)
        if judge.rejects(reject):
            judge.threshold = judge.calibration.threshold(rate)
            self._warned_of_rejection = self._warned_of_rejection or warn_of_poor_catch(
                judge.calibration.expected_catch(judge.threshold)
            )
        return judge


def _clips_of(inputs: Inputs) -> list[Clip]:
    clips: list[Clip] = []
    for data in open_inputs(inputs):
        if not isinstance(data, ClipSet):
            raise DataError(
                "an export takes video.", "Use the model for features.", input=data.source
            )
        clips += data.clips
    return clips


def _prediction(judge: ExportJudge, clip: Clip, top: int) -> Prediction:
    if clip.fault:
        raise VideoError(clip.name, clip.fault)
    samples = [sample_view(clip, View(), spec) for spec in judge.specs]
    for cause in filter(None, [samples[0].damage, *samples[0].doubts]):
        log.warning("%s", clip.problem(cause))
    scores, familiarity, _ = judge.run(list(map(Frames.fit, samples, judge.specs)))
    prediction = ranked(clip.name, judge.names, scores, top)
    if judge.threshold is None:
        return prediction
    return with_familiarity(prediction, familiarity, judge.threshold, judge.calibration.strangeness)
