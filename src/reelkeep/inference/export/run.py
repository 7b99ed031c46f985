"""Running an exported model."""

import base64
import json
import logging
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import (
    Command,
    DataError,
    ModelError,
    Option,
    Remedy,
    SettingsError,
    UnusableClipsError,
    VideoError,
)
from reelkeep.core.progress import Progress, choose_progress
from reelkeep.core.results import AlertRule, Problem
from reelkeep.core.spec import FeatureSpec, shape_of
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.data.reading import PathLike
from reelkeep.data.sources import DataSet
from reelkeep.encoders.onnx.runtime import cpu_session
from reelkeep.encoders.views import Frames, View, sample_views
from reelkeep.inference.api import PredictionMethods
from reelkeep.inference.predictor import Backend, ClipOutput, Measure, Predictor, WindowOutput
from reelkeep.inference.transitions import TransitionModel
from reelkeep.inference.windows import (
    FittedFrame,
    Window,
    encoder_inputs,
    fitted_frame,
    slide,
    window_length,
)
from reelkeep.model.onset import detectors
from reelkeep.model.rejection import without_offset
from reelkeep.model.thresholds import Calibrations, Quantiles

log = logging.getLogger(__name__)

METADATA_KEY = "reelkeep"
ARRAYS_KEY = "reelkeep.arrays"  # The camera's offset and the onset detectors, as safetensors.
ALERTS = TypeAdapter(dict[str, AlertRule])
OUTPUTS = ["scores", "familiarity", "features", "scene_distance"]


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
    cameras: Collection[str] = ()

    def __init__(self, path: Path, progress: Progress) -> None:
        import onnx
        from google.protobuf.message import DecodeError

        try:
            model = onnx.load_from_string(path.read_bytes())
            metadata = {each.key: each.value for each in model.metadata_props}
            about = json.loads(metadata[METADATA_KEY])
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
        self.names, self.window_seconds, self.progress = about["labels"], own["window"], progress
        self.alerts: Mapping[str, AlertRule] = ALERTS.validate_python(own.get("alerts", {}))
        stored = metadata.get(ARRAYS_KEY)
        arrays = safetensors.numpy.load(base64.b64decode(stored)) if stored else {}
        self.onsets = detectors(self.alerts, shape_of(self.specs), arrays)
        self._offset = arrays.get("offset", 0)
        self.transitions = TransitionModel(*map(np.array, own["habits"])) if own["habits"] else None
        self.calibrations = Calibrations.from_arrays(own)
        if reason := own["uncalibrated_reason"]:
            self.calibrations = Calibrations(Quantiles(np.empty(0), reason))
        # A stored export may compute its features without listing them as an output.
        if len(model.graph.output) < OUTPUTS.index("features") + 1:
            model.graph.output.add(name="features")
        self._outputs = OUTPUTS[: len(model.graph.output)]
        self._session = cpu_session(model.SerializeToString())

    def for_camera(self, name: str) -> Self:
        raise SettingsError(
            "An export is made for one camera, or for none.",
            Remedy(
                "Name the camera with {}, and leave it out here.",
                Command("export", Option("camera")),
            ),
        )

    def caching(self, recording: Clip) -> Self:
        return self

    def take_encoders(self, older: Backend) -> None:
        """The encoders are a part of the graph."""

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
                    scores, own, _ = self._run(self._fitted(clip))
                    outputs.append((clip.name, scores, own if measure else None))
                except VideoError as error:
                    problems.append(clip.problem(error.problem.cause))
                advance()
        if problems and not skip_bad:
            raise UnusableClipsError(problems)
        for problem in problems:
            log.warning("Skipped %s", problem)
        return outputs

    def score_window(self, start: int, frames: Sequence[FittedFrame]) -> WindowOutput:
        inputs = encoder_inputs(frames, self.specs)
        scores, measure, features = self._run(list(map(np.stack, inputs)))
        return Window(start, without_offset(features, self._offset), inputs[0]), scores, measure

    def score_windows(self, pictures: Iterable[Pixels], stride: int) -> Iterator[WindowOutput]:
        frames = (fitted_frame(picture, self.specs) for picture in pictures)
        length = window_length(self.specs)
        return (self.score_window(*window) for window in slide(frames, length, stride))

    def _fitted(self, clip: Clip) -> list[Pixels]:
        if clip.fault:
            raise VideoError(clip.name, clip.fault)
        samples = sample_views(clip, View(), self.specs)
        for cause in filter(None, [samples[0].damage, *samples[0].doubts]):
            log.warning("%s", clip.problem(cause))
        return list(map(Frames.fit, samples, self.specs))

    def _run(self, clips: Sequence[Pixels]) -> tuple[Floats, Measure, Floats]:
        """Return the scores, measure and features of a clip, given as each encoder's input."""
        inputs = dict(zip(input_names(self.specs), clips, strict=True))
        scores, familiarity, features, *distance = self._session.run(self._outputs, inputs)
        # Without a scene distance, unfamiliar footage is all that tells a new camera.
        measure = familiarity.item(), distance[0].item() if distance else math.inf
        return scores.astype(float), measure, features


def _clips_of(sets: Sequence[DataSet]) -> list[Clip]:
    clips: list[Clip] = []
    for data in sets:
        if not isinstance(data, ClipSet):
            raise DataError(
                "an export takes video.", "Use the model for features.", input=data.source
            )
        clips += data.clips
    return clips
