"""gist's stored statistics as classifiers. Nothing here needs torch."""

from collections.abc import Callable, Sequence

import numpy as np

from reelkeep.core.arrays import BATCH, Floats, State
from reelkeep.core.spec import FeatureShape
from reelkeep.data.feature_files.stored_rows import Rows
from reelkeep.memory.statistics import ClassStatistics
from reelkeep.methods.settings.gist import GistSettings
from reelkeep.nn.summaries import NearestMean, classify


def part_names(shape: FeatureShape) -> list[str]:
    return ["statistics", *(f"statistics.{n}" for n in range(1, len(shape.streams)))]


def stored_statistics(state: State, shape: FeatureShape) -> list[ClassStatistics]:
    return [ClassStatistics.from_arrays(state[name]) for name in part_names(shape)]


def classifiers(
    statistics: Sequence[ClassStatistics], settings: GistSettings, shape: FeatureShape
) -> list[NearestMean]:
    scales = settings.logit_scales(statistics[0].counts, len(statistics))
    return [
        NearestMean.of(
            own.means, own.whitening(settings.shrinkage), scales, settings.order_weight, steps
        )
        for own, (steps, _) in zip(statistics, shape.streams, strict=True)
    ]


def scoring(settings: GistSettings, shape: FeatureShape, state: State) -> Callable[[Rows], Floats]:
    """Return a function from features to class probabilities (clips, classes)."""
    own = [
        NearestMean(*(array.astype(float) for array in each))
        for each in classifiers(stored_statistics(state, shape), settings, shape)
    ]

    def scores(clips: Floats) -> Floats:
        # On some CPUs, NumPy's products round a row by its place in the batch. Computing in float64
        # and rounding to float32 keeps a clip's scores from depending on that.
        logits = classify(own, shape, clips.astype(float))[0].astype(np.float32).astype(float)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        probabilities: Floats = odds / odds.sum(1, keepdims=True)
        return probabilities

    return lambda features: np.concatenate(
        [scores(features[start : start + BATCH]) for start in range(0, len(features), BATCH)]
    )
