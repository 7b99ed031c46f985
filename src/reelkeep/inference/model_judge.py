"""Judging windows with a model's own encoders and scorer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from reelkeep.core.arrays import BATCH, Pixels
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.inference.judge import Judge
from reelkeep.inference.predictor import Scorer
from reelkeep.inference.smoothing import Judged, habits_of
from reelkeep.inference.windows import Frame, Window, encoded_window, encoded_windows


class ModelJudge(Judge):
    def __init__(
        self, scorer: Scorer, encodings: Sequence[LocalEncoding], reject: bool | None, rate: float
    ) -> None:
        self._scorer, self._encodings = scorer, encodings
        self.names, self.specs = scorer.names, [encoding.spec for encoding in encodings]
        self.median_seconds = scorer.record.median_seconds
        self.habits, self.calibration = habits_of(scorer.record, scorer.names), scorer.familiarity
        self.reuses_frames = all(spec.per_frame for spec in self.specs) and not scorer.needs_frames
        self.threshold = scorer.threshold(rate) if self.rejects(reject) else None

    def load(self) -> None:
        for encoding in self._encodings:
            encoding.load()

    def one(self, start: int, frames: Sequence[Frame]) -> Judged:
        return next(self.scored([encoded_window(start, frames, self._encodings)]))

    def windows(self, pictures: Iterable[Pixels], stride: int) -> Iterator[Judged]:
        return self.scored(encoded_windows(pictures, self._encodings, stride))

    def scored(self, windows: Iterable[Window]) -> Iterator[Judged]:
        scorer, windows = self._scorer, iter(windows)
        while batch := list(islice(windows, 1 if scorer.needs_frames else BATCH)):
            features = np.stack([window.features for window in batch])
            scores = scorer.model.scores(
                features, lambda rows: np.array([batch[row].frames for row in rows])
            )
            yield from map(self.judged, batch, scores, scorer.familiarity.measure(features))
