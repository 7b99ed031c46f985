"""Zero-shot accuracy, to stand beside that of a method which reads class names."""

from reelkeep.data.feature_set import FeatureSet
from reelkeep.engine.accuracy import accuracy
from reelkeep.engine.scorer import Scorer
from reelkeep.engine.setup import method_settings


def zero_shot_accuracy(scorer: Scorer, tests: list[FeatureSet]) -> float | None:
    if not method_settings(scorer.record).needs().text:
        return None
    scores = (scorer.zero_shot.scores(clips.features, scorer.names) for clips in tests)
    guesses = [scorer.names[best] for own in scores for best in own.argmax(1)]
    return accuracy([label for clips in tests for label in clips.labels], guesses)
