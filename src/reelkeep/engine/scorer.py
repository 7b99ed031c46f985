"""A snapshot, ready to predict."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.progress import Progress
from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.steps import restore
from reelkeep.engine.zero_shot import ZeroShot
from reelkeep.features.frames import ClipFrames
from reelkeep.methods.scoring import score, score_frames
from reelkeep.storage.snapshot import Snapshot


class Scorer:
    def __init__(self, snapshot: Snapshot, device: str, progress: Progress | None = None) -> None:
        self.record = snapshot.record
        # In the order of their names, so that a tie does not depend on the order of learning.
        self.names = sorted(self.record.names)
        self._columns = np.argsort(np.array(self.record.names, object))
        self._method = restore(snapshot, device)
        self._predictor = self._method.predictor()
        self._progress = progress or Progress()

    def scores(self, clips: FeatureSet, untaught: Sequence[str] = ()) -> Floats:
        """Probabilities (clips, classes), for the classes in `names` and then the `untaught`."""
        device = self._method.device
        if not len(clips):
            return np.empty((0, len(self.names) + len(untaught)))
        if self.record.spec and self._method.settings.needs().frames:
            frames = ClipFrames(clips.clips, self.record.spec, hold=False)
            scores = score_frames(self._predictor, clips.features, frames, device, self._progress)
        else:
            scores = score(self._predictor, clips.features, device)
        scores = scores[:, self._columns]
        if untaught:
            return self.zero_shot.beside(scores, clips.features, self.names, untaught)
        return scores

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
                found = self._method.selects_own_task(clips.features[np.array(rows)], labels)
                if found is None:
                    return None
                hits += found.tolist()
        return 100 * sum(hits) / len(hits) if hits else None

    @cached_property
    def zero_shot(self) -> ZeroShot:
        return ZeroShot(self.record)
