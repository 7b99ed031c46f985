"""Judging clips and windows with an exported graph."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelkeep.backbones.onnx.runtime import cpu_session
from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import ModelError
from reelkeep.core.spec import FeatureSpec
from reelkeep.engine.rejection import require_threshold
from reelkeep.export.description import METADATA_KEY, OUTPUTS, RATES, input_names
from reelkeep.memory.selection import uniform_frames
from reelkeep.timeline.habits import Habits
from reelkeep.timeline.judge import Judge
from reelkeep.timeline.verdicts import Judged
from reelkeep.timeline.windows import Frame, Window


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
            raise ModelError(f"{path}: cannot be read: {error.strerror}.") from None
        except (DecodeError, KeyError, ValueError):
            raise ModelError(f"{path}: damaged, or no export of reelkeep. Export again.") from None
        try:
            own = about["running"]
            self.specs = list(map(FeatureSpec.model_validate, own["encoders"]))
        except (KeyError, ValueError):
            raise ModelError(
                f"{path}: reelkeep {about.get('reelkeep')} exported this in a form that only its "
                "example can run. Export the model again."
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
