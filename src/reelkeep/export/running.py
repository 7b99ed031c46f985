"""The public API of an exported model."""

import logging
import threading
from collections.abc import Generator, Iterable
from copy import copy
from pathlib import Path

from reelkeep.core.errors import DataError, SettingsError, UnusableClipsError, VideoError
from reelkeep.core.progress import choose_progress
from reelkeep.core.results import Prediction, Problem, Timeline, WatchEvent
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.reading import PathLike
from reelkeep.data.sources import Inputs, open_inputs
from reelkeep.engine.predict import ranked, require_top, with_familiarity
from reelkeep.engine.rejection import REJECT_RATE, warn_of_poor_catch
from reelkeep.export.judge import ExportJudge
from reelkeep.features.views import Frames, View, sample_view
from reelkeep.live.watch import Watch
from reelkeep.timeline.segments import make_timeline

log = logging.getLogger(__name__)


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
            raise SettingsError("An export has no text encoder. Use the model for --zero-shot.")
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
            raise DataError(f"{data.source}: an export takes video. Use the model for features.")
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
