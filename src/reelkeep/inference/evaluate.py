"""Evaluate a model on labelled clips. The figures are in percent."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np

from reelkeep.core.errors import DataError
from reelkeep.core.evaluation import (
    ClassMetrics,
    Confusion,
    Evaluation,
    GroupMetrics,
    Mistake,
    RejectionMetrics,
    ScoreBin,
)
from reelkeep.core.text import counted, listed
from reelkeep.data.feature_set import FeatureSet, subset
from reelkeep.data.names import lookalikes
from reelkeep.data.sources import DataSet
from reelkeep.inference.predictor import ModelBackend, Predictor
from reelkeep.model.clip_records import labels_for_testing, learned_before
from reelkeep.model.model import CLIPS_PER_CHUNK, Model

log = logging.getLogger(__name__)

SCORE_BINS = 15
Z_95 = NormalDist().inv_cdf(0.975)


def evaluate(
    predictor: Predictor[ModelBackend],
    data: DataSet,
    *,
    skip_bad: bool,
    zero_shot: bool,
    reject_rate: float | None,
) -> Evaluation:
    """Clips of untaught classes are left out, unless their names are scored or it rejects."""
    rejects, backend, model = reject_rate is not None, predictor.backend, predictor.backend.model
    if reject_rate is not None:
        predictor = predictor.rejecting(True, reject_rate)
    data = labels_for_testing(model.record, data)
    untaught = backend.untaught(list(filter(None, data.labels)) if zero_shot else [])
    known = {*model.names, *untaught}
    # A clip without a label stays, so that it is reported.
    scored = {"", *known, *(data.labels if rejects else ())}
    unlearned = Counter(label for label in data.labels if label not in scored)
    rows = [row for row, label in enumerate(data.labels) if label in scored]
    clips = backend.features(data.select(rows), skip_bad)
    if not len(clips):
        raise DataError(
            f"no usable clip belongs to a class that the model knows ({listed(model.names)}).",
            input=clips.source,
        )
    seen = learned_before(model.record, clips)
    warn_of_labels(unlearned, seen, set(clips.labels) - known, known)

    outputs = backend.score_features(clips, untaught, rejects)
    predicted = (predictor.ranked(output, 1, untaught) for output in outputs)
    answers = [
        _Answer(
            its.input, label, group, label in known, None if its.unknown else its.label, its.score
        )
        for its, label, group in zip(predicted, clips.labels, clips.groups, strict=True)
    ]
    total, classes, bins = _overall(answers), _by_class(answers), _reliability(answers)
    cells = Counter((each.label, each.predicted) for each in answers)
    wrong = sorted((each for each in answers if not each.right), key=lambda each: -each.score)
    rejected = None
    if reject_rate is not None and predictor.thresholds:
        rejected = _rejection(answers, reject_rate, predictor.thresholds.anywhere)
    return Evaluation(
        accuracy=total.accuracy,
        clips=total.clips,
        per_class={k: own.accuracy for k, own in _split_by(clips.labels, answers).items()},
        unlearned=dict(unlearned),
        problems=clips.problems,
        selector_accuracy=selector_accuracy(model, clips),
        interval=total.interval,
        classes=classes,
        macro_f1=_macro_f1(classes.values()),
        untested=tuple(sorted(set(model.names) - set(clips.labels))),
        groups=_split_by(clips.groups, answers),
        confusions=tuple(Confusion(*cell, count) for cell, count in cells.most_common()),
        mistakes=tuple(Mistake(own.input, own.label, own.predicted, own.score) for own in wrong),
        reliability=bins,
        calibration_error=_calibration_error(bins),
        rejection=rejected,
        learned_from=seen,
    )


def warn_of_labels(
    unlearned: Counter[str], seen: int, untaught: set[str], known: Iterable[str]
) -> None:
    if unlearned:
        left_out = counted(unlearned.total(), "clip"), counted(len(unlearned), "class")
        log.warning("Left out %s of %s that the model has not learned.", *left_out)
    for name, other in lookalikes(sorted({*untaught, *unlearned}), known):
        log.warning("%r counts as untaught, though it is spelt much like %r.", name, other)
    if seen:
        log.warning("The model learned from %d of these clips, which flatters it.", seen)


def best_labels(model: Model, clips: FeatureSet) -> list[str]:
    """Return each clip's best class. Nothing is rejected."""
    chunks = model.scored_chunks(clips)
    return [model.names[best] for _, scores in chunks for best in scores.argmax(1)]


def selector_accuracy(model: Model, *sets: FeatureSet) -> float | None:
    """Return the percentage of clips that get their own task's prompts, if any are chosen."""
    number = {name: label for label, name in enumerate(model.record.names)}
    hits: list[bool] = []
    for clips in sets:
        taught = [row for row, name in enumerate(clips.labels) if name in number]
        for start in range(0, len(taught), CLIPS_PER_CHUNK):
            rows = taught[start : start + CLIPS_PER_CHUNK]
            labels = np.array([number[clips.labels[row]] for row in rows])
            found = model.classifier.selects_own_task(subset(clips.features, rows), labels)
            if found is None:
                return None
            hits += found.tolist()
    return 100 * sum(hits) / len(hits) if hits else None


def accuracy(truth: Sequence[str], guesses: Sequence[str]) -> float:
    return 100 * sum(a == b for a, b in zip(truth, guesses, strict=True)) / len(truth)


def accuracy_by_class(truth: Sequence[str], guesses: Sequence[str]) -> dict[str, float]:
    right = Counter(a for a, b in zip(truth, guesses, strict=True) if a == b)
    return {name: 100 * right[name] / count for name, count in sorted(Counter(truth).items())}


def wilson_interval(right: int, count: int) -> tuple[float, float]:
    """Unlike the normal interval, this one keeps a width at 0 and 100%, and with few clips."""
    centre = right + Z_95**2 / 2
    reach = Z_95 * math.sqrt(right * (count - right) / count + Z_95**2 / 4)
    scale = 100 / (count + Z_95**2)
    return max(scale * (centre - reach), 0), min(scale * (centre + reach), 100)


class _Answer(NamedTuple):
    """A clip and its prediction, which is None if it was rejected."""

    input: str
    label: str
    group: str
    taught: bool
    predicted: str | None
    score: float

    @property
    def right(self) -> bool:
        return self.predicted == (self.label if self.taught else None)


def _overall(answers: Sequence[_Answer]) -> GroupMetrics:
    right, count = sum(each.right for each in answers), len(answers)
    return GroupMetrics(count, 100 * right / count, wilson_interval(right, count))


def _split_by(keys: Sequence[str], answers: Sequence[_Answer]) -> dict[str, GroupMetrics]:
    """Return the accuracy for each key but the empty one."""
    own = defaultdict(list)
    for key, answer in zip(keys, answers, strict=True):
        own[key].append(answer)
    return {key: _overall(own[key]) for key in sorted(own) if key}


def _by_class(answers: Sequence[_Answer]) -> dict[str, ClassMetrics]:
    clips = Counter(each.label for each in answers if each.taught)
    predicted = Counter(each.predicted for each in answers if each.predicted is not None)
    right = Counter(each.label for each in answers if each.right)
    return {
        name: ClassMetrics(
            *(clips[name], predicted[name], right[name]),
            precision=_percent(right[name], predicted[name]),
            recall=_percent(right[name], clips[name]),
            f1=200 * right[name] / (clips[name] + predicted[name]),
        )
        for name in sorted({*clips, *predicted})
    }


def _macro_f1(classes: Iterable[ClassMetrics]) -> float | None:
    """A class without clips has no F1 to average. Its false alarms lower the others' recall."""
    tested = [each.f1 for each in classes if each.clips]
    return fmean(tested) if tested else None


def _reliability(answers: Sequence[_Answer]) -> tuple[ScoreBin, ...]:
    bins = defaultdict(list)
    for answer in (each for each in answers if each.predicted is not None):
        bins[min(int(answer.score * SCORE_BINS), SCORE_BINS - 1)].append(answer)
    return tuple(
        ScoreBin(len(own), fmean(each.score for each in own), _overall(own).accuracy)
        for _, own in sorted(bins.items())
    )


def _calibration_error(bins: Sequence[ScoreBin]) -> float | None:
    gaps = [abs(100 * each.score - each.accuracy) for each in bins]
    return fmean(gaps, [each.clips for each in bins]) if bins else None


def _rejection(answers: Sequence[_Answer], rate: float, threshold: float) -> RejectionMetrics:
    rejected = [each.predicted is None for each in answers if each.taught]
    accepted = [each.predicted is not None for each in answers if not each.taught]
    return RejectionMetrics(
        rate,
        threshold,
        len(rejected),
        sum(rejected),
        _percent(sum(rejected), len(rejected)),
        len(accepted),
        sum(accepted),
        _percent(sum(accepted), len(accepted)),
        tuple(sorted({each.label for each in answers if not each.taught})),
    )


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
