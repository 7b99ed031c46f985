"""Cross-validate a model on its own clips, which tells its accuracy and finds wrong labels."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reelkeep.core.arrays import Ints
from reelkeep.core.progress import Progress
from reelkeep.core.results import HeldOut, Suspect
from reelkeep.core.text import listed
from reelkeep.data.feature_set import FeatureSet
from reelkeep.model.model import Model
from reelkeep.model.record import Record

log = logging.getLogger(__name__)

FOLDS = 5
NEVER = -1
# A clip is a suspect if, held out, another class is this many times as probable as its own.
SUSPECT_ODDS = 100
# The mean of a few clips misses many of its class's. If the own class is left with n clips, and the
# other has more, m, the odds are raised to the power 1 + (this / n)² - (this / m)².
FEW_CLIPS = 5


class Validation(NamedTuple):
    classes: dict[str, HeldOut]
    suspects: tuple[Suspect, ...] = ()


class _Answer(NamedTuple):
    input: str
    label: str
    guess: str
    guess_score: float
    own_score: float
    suspect: bool


def cross_validate(
    record: Record,
    sets: Sequence[FeatureSet],
    without: Callable[[list[FeatureSet]], Model],
    progress: Progress,
) -> Validation:
    """Score each fold of `sets` among all classes, with the model that `without` it gives.

    A class has a figure if all its clips, and at least two, are in `sets`.
    """
    learned = {entry.name: len(entry.clips) for entry in record.classes}
    if len(learned) < 2 or not sets:
        return Validation({})
    folds, split = assign_folds(sets, learned)
    if split:
        log.warning(
            "Cross-validation could not hold out whole groups of %s, which flatters it. Teach "
            "clips of more groups.",
            listed(map(repr, split)),
        )
    answers: list[_Answer] = []
    with progress.stage("Cross-validating", FOLDS) as advance:
        for held in held_out_folds(sets, folds):
            answers += _answers(without(held), held, learned) if held else ()
            advance()

    guesses: dict[str, Counter[str]] = defaultdict(Counter)
    for answer in answers:
        guesses[answer.label][answer.guess] += 1
    whole = sorted(name for name, own in guesses.items() if own.total() == learned[name])
    return Validation({name: _held_out(name, guesses[name]) for name in whole}, _suspects(answers))


def _answers(model: Model, sets: list[FeatureSet], learned: dict[str, int]) -> Iterator[_Answer]:
    column = {name: place for place, name in enumerate(model.names)}
    left = Counter(learned) - Counter(label for data in sets for label in data.labels)
    doubt = {name: (FEW_CLIPS / clips) ** 2 for name, clips in left.items()}
    for data in sets:
        rows = (row for _, scores in model.scored_chunks(data) for row in scores)
        for name, label, scores in zip(data.ids, data.labels, rows, strict=True):
            guess = model.names[scores.argmax()]
            best, own = float(scores.max()), float(scores[column[label]])
            odds = SUSPECT_ODDS ** (1 + max(doubt[label] - doubt[guess], 0))
            yield _Answer(name, label, guess, best, own, suspect=best > odds * own)


def _held_out(name: str, guesses: Counter[str]) -> HeldOut:
    others = {guess: count for guess, count in guesses.most_common() if guess != name}
    return HeldOut(100 * guesses[name] / guesses.total(), guesses.total(), others)


def _suspects(answers: list[_Answer]) -> tuple[Suspect, ...]:
    doubtful = [each for each in answers if each.suspect]
    doubtful.sort(key=lambda each: (each.own_score / each.guess_score, each.input))
    return tuple(Suspect(each.input, each.label, each.guess, each.guess_score) for each in doubtful)


def held_out_folds(sets: Sequence[FeatureSet], folds: Ints) -> Iterator[list[FeatureSet]]:
    """Yield the clips of each fold, of which there may be none."""
    by_set = np.split(folds, np.cumsum([len(data) for data in sets])[:-1])
    for fold in range(FOLDS):
        rows = (np.flatnonzero(own == fold).tolist() for own in by_set)
        yield [data.select(own) for data, own in zip(sets, rows, strict=True) if own]


def assign_folds(sets: Sequence[FeatureSet], learned: Mapping[str, int]) -> tuple[Ints, list[str]]:
    """Return each clip's fold, such that no fold holds all that its class has `learned`.

    A group stays in one fold. Without groups, neighbours by name do, since clips cut from one
    recording tend to be neighbours. A class's only clip gets the fold `NEVER`. The classes whose
    groups had to be split come second.
    """
    labels, groups, ids = (
        [value for data in sets for value in getattr(data, column)]
        for column in ("labels", "groups", "ids")
    )
    folds, rows = np.full(len(labels), NEVER), defaultdict(list)
    for row in sorted(range(len(ids)), key=ids.__getitem__):
        rows[labels[row]].append(row)
    fold_of, split = _folds_of_groups(labels, groups), []
    for name, own in sorted(rows.items()):
        if learned[name] == 1:
            continue
        _by_name(folds, [row for row in own if not groups[row]])
        for row in own:
            folds[row] = fold_of.get(groups[row], folds[row])
        if np.bincount(folds[own]).max() == learned[name]:
            _by_name(folds, own)
            split.append(name)
    return folds, split


def _by_name(folds: Ints, rows: list[int]) -> None:
    for fold, own in enumerate(np.array_split(np.array(rows, int), FOLDS)):
        folds[own] = fold


def _folds_of_groups(labels: Sequence[str], groups: Sequence[str]) -> dict[str, int]:
    """Put each group, largest first, in the fold that has the least of its classes so far."""
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        if group:
            classes[group][label] += 1
    folds, sizes, fold_of = [Counter[str]() for _ in range(FOLDS)], [0] * FOLDS, {}
    for group, own in sorted(classes.items(), key=lambda item: (-item[1].total(), item[0])):
        overlaps = [sum(fold[label] * count for label, count in own.items()) for fold in folds]
        fold_of[group] = best = min(zip(overlaps, sizes, range(FOLDS), strict=True))[2]
        folds[best].update(own)
        sizes[best] += own.total()
    return fold_of
