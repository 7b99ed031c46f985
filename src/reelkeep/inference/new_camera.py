"""Telling an unknown camera from an unknown action, by how a whole recording or stream looks.

A model is less sure of every window from a scene that it was not taught in. A threshold that was
set for the taught scenes would call them all unknown, so here it gives way.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from reelkeep.core.arrays import uniform_frames
from reelkeep.core.errors import Command, Remedy
from reelkeep.encoders.zoom import Movement
from reelkeep.inference.predictor import Backend, Predictor, WindowOutput, WindowPrediction
from reelkeep.model.thresholds import Thresholds

log = logging.getLogger(__name__)

# The scene is new if its windows' median scene distance is above this. That of taught scenes is
# near 1, and little more for untaught actions. The first windows of a stream must be further still.
NEW_SCENE, FAR_SCENE = 1.2, 2
REMEMBERED_WINDOWS, WINDOWS_AHEAD = 2000, 100
# A stream must have shown this many windows that count before its camera is judged.
FIRST_WINDOWS = 5
FRAMES_COMPARED = 8
# A picture whose colours all have a smaller standard deviation shows nothing, as in the dark.
BLANK_DEVIATION = 2


class CameraCheck:
    """Decides the windows of one recording or stream, which has this `name`.

    An unfamiliar window in which nothing moves is no evidence: an empty room that was never taught
    is that for hours, on any camera. A blank picture is unknown on any camera too.
    """

    def __init__(self, predictor: Predictor[Backend], name: str) -> None:
        self._predictor, self._name, self._said = predictor, name, False
        self._seen: deque[tuple[float, float]] = deque(maxlen=REMEMBERED_WINDOWS)

    def of_recording(self, outputs: Iterable[WindowOutput]) -> Iterator[WindowPrediction]:
        """Decide each window once many later ones have been seen."""
        waiting: deque[tuple[WindowOutput, bool]] = deque()
        for output in outputs:
            waiting.append(self._observed(output))
            if len(waiting) > WINDOWS_AHEAD:
                yield self._decided(*waiting.popleft(), 1)
        while waiting:
            yield self._decided(*waiting.popleft(), 1)

    def of_stream(self, output: WindowOutput) -> WindowPrediction:
        """Decide the newest window at once."""
        return self._decided(*self._observed(output), FIRST_WINDOWS)

    def _observed(self, output: WindowOutput) -> tuple[WindowOutput, bool]:
        """Return the output without its pictures, and whether its threshold may give way."""
        window, scores, measure = output
        thresholds = self._predictor.thresholds
        yields = self._predictor.allows_new_camera
        if yields and thresholds:
            frames = [window.frames[n] for n in uniform_frames(len(window.frames), FRAMES_COMPARED)]
            yields = max(each[::4, ::4].std((0, 1)).max() for each in frames) >= BLANK_DEVIATION
            if yields and (not thresholds.rejects(*measure) or Movement.of(frames).area):
                self._seen.append(measure)
        return (window._replace(frames=[]), scores, measure), yields

    def _decided(self, output: WindowOutput, yields: bool, enough: int) -> WindowPrediction:
        predictor = self._predictor
        if predictor.allows_new_camera and predictor.thresholds:
            level = self._level(predictor.thresholds, enough) if yields and self._seen else 1
            if level is None:
                return replace(predictor, thresholds=None).decided(output)
            level = min(level, predictor.backend.calibrations.window_level)
            predictor = replace(predictor, thresholds=predictor.thresholds.scaled(level))
        return predictor.decided(output)

    def _level(self, thresholds: Thresholds, enough: int) -> float | None:
        """Return how familiar this scene is beside the taught ones, or None for a new camera."""
        familiarities, distances = np.array(self._seen).T
        if np.median(distances) <= (NEW_SCENE if len(self._seen) >= enough else FAR_SCENE):
            return 1
        if thresholds.rejects(familiarities, distances).mean() <= 0.5:
            usual = self._predictor.backend.calibrations.anywhere.threshold(50)
            return float(np.median(familiarities)) / max(usual, 1e-6)
        if len(self._seen) >= enough and not self._said:
            self._said = True
            log.warning(
                "%s: this camera looks new to the model, so nothing in it is marked unknown, and "
                "its labels are less sure. %s",
                self._name,
                Remedy(
                    "Teach the model clips from it, or give {} a few unlabelled minutes in which "
                    "things happen.",
                    Command("calibrate"),
                ),
            )
        return None
