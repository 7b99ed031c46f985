"""What timelines and watching need of a model, or of its export: a verdict on each window."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import DataError, Option, Remedy, SettingsError
from reelkeep.core.spec import FeatureSpec
from reelkeep.inference.smoothing import Habits, Judged, Verdict
from reelkeep.inference.windows import Frame, Window, fitted_frame, slide
from reelkeep.model.rejection import UNKNOWN

log = logging.getLogger(__name__)

SHORTEST_WINDOW_SECONDS = 0.05


class Calibration(Protocol):
    """The part of `Familiarity` that turns a familiarity into a verdict."""

    @property
    def uncalibrated_reason(self) -> str | None: ...

    def threshold(self, rate: float) -> float: ...

    def expected_catch(self, threshold: float) -> float | None: ...

    def strangeness(self, familiarity: float) -> float: ...


class Judge(ABC):
    """A subclass sets these attributes, and says how one window is scored."""

    names: list[str]
    specs: Sequence[FeatureSpec]
    median_seconds: float | None
    habits: Habits | None
    calibration: Calibration
    reuses_frames: bool = False  # Whether a further window over the same frames costs little.
    threshold: float | None = None

    @abstractmethod
    def one(self, start: int, frames: Sequence[Frame]) -> Judged:
        """Judge one window at once."""

    def load(self) -> None:  # noqa: B027
        """Load whatever the first window would have to wait for."""

    def windows(self, pictures: Iterable[Pixels], stride: int) -> Iterator[Judged]:
        """Judge the windows of a recording. This may read ahead."""
        frames = (fitted_frame(picture, self.specs) for picture in pictures)
        return (self.one(*window) for window in slide(frames, self.frames, stride))

    @property
    def frames(self) -> int:
        """The number of frames in a window."""
        return max(spec.frames for spec in self.specs)

    def rejects(self, asked: bool | None) -> bool:
        """Unless the user has said otherwise, unknown stretches are marked if the model can."""
        if asked is None and (reason := self.calibration.uncalibrated_reason):
            log.warning("Nothing is marked unknown: %s.", reason)
            return False
        return asked is not False

    def judged(self, window: Window, scores: Floats, familiarity: float) -> Judged:
        if self.threshold is not None and familiarity < self.threshold:
            verdict = Verdict(UNKNOWN, True, self.calibration.strangeness(familiarity))
        else:
            verdict = Verdict(self.names[scores.argmax()], False, float(scores.max()))
        return Judged(window, verdict, scores)

    def window_seconds(self, asked: float | None, stride: float | None) -> float:
        """Return the length of a window, and refuse one or a stride that is out of range."""
        if asked is None:
            if not self.median_seconds:
                raise DataError(
                    "The model does not know how long its training clips were.",
                    Remedy(
                        "Give {}, in seconds: about the length of one of them.", Option("window")
                    ),
                )
            asked = max(self.median_seconds, SHORTEST_WINDOW_SECONDS)
        if not SHORTEST_WINDOW_SECONDS <= asked < math.inf:
            raise SettingsError(
                f"The window must be at least {SHORTEST_WINDOW_SECONDS} s, not {asked}."
            )
        if stride is not None and not 0 < stride <= asked:
            raise SettingsError(f"The stride must be above 0 and at most the window, {asked:g} s.")
        return asked

    def stride_frames(self, asked: float | None, window: float, step: float) -> int:
        """Round a stride to whole frames, which lie `step` seconds apart."""
        if asked is None:
            asked = step if self.reuses_frames else window / 2
        return min(max(round(asked / step), 1), self.frames)
