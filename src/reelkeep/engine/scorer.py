"""A snapshot, ready to predict."""

from collections.abc import Sequence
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

    def scores(self, clips: FeatureSet, untaught: Sequence[str] = ()) -> Floats:
        """Probabilities (clips, classes), for the classes in `names` and then the `untaught`."""
        if not len(clips):
            return np.empty((0, len(self.names) + len(untaught)))
        frames = ClipFrames(clips.clips, clips.spec, hold=False) if clips.spec else None
        scores = self.scores_of(clips.features, frames, self._progress)
        if untaught:
            return self.zero_shot.beside(scores, clips.features, self.names, untaught)
        return scores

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
        return [names[best] for best in self.scores(clips, untaught).argmax(1)]

    def selector_accuracy(self, *sets: FeatureSet) -> float | None:
        """How many clips of taught classes get their own task's prompts, if the method selects."""
        number = {name: label for label, name in enumerate(self.record.names)}
        hits: list[bool] = []
        for clips in sets:
            if rows := [row for row, name in enumerate(clips.labels) if name in number]:
                labels = np.array([number[clips.labels[row]] for row in rows])
                found = self._method.selects_own_task(subset(clips.features, rows), labels)
                if found is None:
                    return None
                hits += found.tolist()
        return 100 * sum(hits) / len(hits) if hits else None

    @cached_property
    def zero_shot(self) -> ZeroShot:
        return ZeroShot(self.record)
