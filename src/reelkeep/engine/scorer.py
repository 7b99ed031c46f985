"""A snapshot, ready to predict."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.progress import Progress
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.stored_rows import Rows, subset
from reelkeep.engine.familiarity import Familiarity
from reelkeep.engine.steps import restore
from reelkeep.engine.zero_shot import ZeroShot
from reelkeep.features.frames import ClipFrames
from reelkeep.methods.scoring import FramesOf, score, score_frames
from reelkeep.storage.snapshot import Snapshot

CLIPS_PER_CHUNK = 256


class Scorer:
    def __init__(self, snapshot: Snapshot, device: str, progress: Progress | None = None) -> None:
        self.record = snapshot.record
        # In the order of their names, so that a tie does not depend on the order of learning.
        self.names = sorted(self.record.names)
        self.columns = np.argsort(np.array(self.record.names, object))
        self._method = restore(snapshot, device)
        self.predictor = self._method.predictor()
        self.needs_frames: bool = self._method.settings.needs().frames
        self.familiarity = Familiarity.of(snapshot)
        self._progress = progress or Progress()

    def scores(self, clips: FeatureSet, untaught: Sequence[str] = ()) -> Iterator[Floats]:
        """Yield each clip's probabilities, for the classes in `names` and then the `untaught`.

        They are computed in chunks, so that memory does not grow with clips x classes.
        """
        # A method that runs the encoder shares all clips out among ranks, under one progress bar.
        size = len(clips) if self.needs_frames else CLIPS_PER_CHUNK
        for start in range(0, len(clips), max(size, 1)):
            chunk = clips.select(range(start, min(start + size, len(clips))))
            frames = ClipFrames(chunk.clips, chunk.spec, hold=False) if chunk.spec else None
            scores = self.scores_of(chunk.features, frames, self._progress)
            if untaught:
                scores = self.zero_shot.beside(scores, chunk.features, self.names, untaught)
            yield from scores

    def scores_of(
        self, features: Rows, frames: FramesOf | None, progress: Progress | None = None
    ) -> Floats:
        """`frames` gives rows' pixels, to a method that needs them."""
        device = self._method.device
        if frames and self.needs_frames:
            scores = score_frames(self.predictor, features, frames, device, progress or Progress())
        else:
            scores = score(self.predictor, features, device)
        return scores[:, self.columns]

    def labels(self, clips: FeatureSet, untaught: Sequence[str] = ()) -> list[str]:
        names = [*self.names, *untaught]
        return [names[scores.argmax()] for scores in self.scores(clips, untaught)]

    def selector_accuracy(self, *sets: FeatureSet) -> float | None:
        """How many clips of taught classes get their own task's prompts, if the method selects."""
        number = {name: label for label, name in enumerate(self.record.names)}
        hits: list[bool] = []
        for clips in sets:
            taught = [row for row, name in enumerate(clips.labels) if name in number]
            for start in range(0, len(taught), CLIPS_PER_CHUNK):
                rows = taught[start : start + CLIPS_PER_CHUNK]
                labels = np.array([number[clips.labels[row]] for row in rows])
                found = self._method.selects_own_task(subset(clips.features, rows), labels)
                if found is None:
                    return None
                hits += found.tolist()
        return 100 * sum(hits) / len(hits) if hits else None

    @cached_property
    def zero_shot(self) -> ZeroShot:
        return ZeroShot(self.record)
