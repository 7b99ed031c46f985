"""Setting the thresholds of rejection on held-out clips, for a model that has their features.

Such a model also counts gist's own likeness in a clip's familiarity, which sees the action rather
than the scene. How like its class a new clip will be cannot be told from sums, so it is measured.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from reelkeep.core.arrays import Floats, Ints
from reelkeep.core.errors import DataError
from reelkeep.core.files import digest
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.sources import DataSet
from reelkeep.model.clip_features import as_feature_sets, find_features
from reelkeep.model.cross_validate import FOLDS, NEVER, assign_folds, held_out_folds
from reelkeep.model.edit import classifier_without
from reelkeep.model.kept_features import KeptFeatures
from reelkeep.model.model import Model
from reelkeep.model.record import Example
from reelkeep.model.rejection import unit
from reelkeep.model.thresholds import Calibrations, Quantiles

log = logging.getLogger(__name__)

# The fewest held-out clips that can show where 5% of them fall.
FEWEST_CLIPS = 20
# Classes share a scene if the median cosine between their mean features is at least this.
SHARED_SCENE = 0.85
# A class of fewer clips weighs less in the threshold, since one odd clip would otherwise set it.
FEWEST_WEIGHED = 5
# A window often holds parts of two actions, and is then half as like either as a trimmed clip is.
WINDOW_LEVEL = 0.5
# Of a larger model, a sample of about the second number is held out, so that changes stay quick.
MOST_CLIPS, SAMPLE = 2000, 500
# Groups are scenes of their own if 95% of held-out clips have a scene distance above this.
OWN_SCENES = 1.1
# A clip is then in a taught scene if it is nearer than this share of those, since the whole model
# has seen more scenes than a fold's, and nearer than the second number.
NEARER, TAUGHT_SCENE = 0.9, 1.3


def calibrated(model: Model, given: Sequence[DataSet] = ()) -> Model:
    """Return the model with thresholds for its present clips, or else with those from sums.

    Their features are those that it keeps, or are in its own feature files or the `given` ones.
    """
    record, plain = model.record, model.with_calibrations(None)
    possible = model.is_additive and record.keep_features is not False and len(record.classes) > 1
    if not possible or len(record.examples) < FEWEST_CLIPS:
        return plain
    if model.familiarity.uncalibrated_reason or model.familiarity.version_1:
        return plain
    # A reviewed window has its camera as a group, but one verdict must not change the method.
    has_groups = any((c.group or c.place) and not c.window for _, c in record.examples)
    if _classes_look_unlike(model) and not has_groups:
        return plain
    examples, found = _sample(record.examples), KeptFeatures()
    files = [data for data in given if isinstance(data, FeatureSet)]
    with suppress(DataError):
        found = find_features(model, examples, files, only_stored=True)
    if any(clip.features_key not in found for _, clip in examples):
        if model.counts_likeness:
            log.warning(
                "The features of some earlier clips are not at hand, so from now on rejection "
                "goes by mean features alone, which see more of the scene than of the action."
            )
        return plain
    sets = as_feature_sets(_with_recordings(examples), found)
    learned = {entry.name: len(entry.clips) for entry in record.classes}
    folds, _ = assign_folds(sets, learned)
    familiarity, distance, weights = _measured(model, sets, folds)
    if len(familiarity) < FEWEST_CLIPS:
        return plain
    calibrations = Calibrations(Quantiles.of(familiarity, weights), window_level=WINDOW_LEVEL)
    nearest = float(np.percentile(distance, 5))
    if nearest > OWN_SCENES and any(any(data.groups) for data in sets):
        within, _, weights = _measured(model, sets, _within_groups(sets, folds))
        calibrations = calibrations._replace(
            in_taught_scene=Quantiles.of(within, weights),
            scene_distance=min(NEARER * nearest, TAUGHT_SCENE),
        )
    return model.with_calibrations(calibrations)


def _classes_look_unlike(model: Model) -> bool:
    """Where each class has scenes of its own, mean features tell untaught ones just as well."""
    means = unit(model.familiarity.means)
    return bool(np.median((means @ means.T)[np.triu_indices(len(means), 1)]) < SHARED_SCENE)


def _sample(examples: list[Example]) -> list[Example]:
    """Take whole groups if they are small enough, so that none of a held-out group stays behind."""
    if len(examples) <= MOST_CLIPS:
        return examples
    groups = defaultdict(list)
    for label, clip in _with_recordings(examples):
        groups[digest(clip.group) if clip.group else clip.hash].append(Example(label, clip))
    chosen: list[Example] = []
    for _, own in sorted(groups.items()):
        if len(chosen) < SAMPLE and len(own) <= MOST_CLIPS // FOLDS:
            chosen += own
    if len(chosen) >= SAMPLE:
        return chosen
    return sorted(examples, key=lambda example: example.clip.hash)[:SAMPLE]


def _with_recordings(examples: Sequence[Example]) -> list[Example]:
    """Let a range's recording stand in for a missing group, and its class's order for a name."""
    return [
        Example(
            label,
            clip._replace(
                group=clip.group or (clip.place and clip.place.recording),
                name=clip.name or f"{number:09}",
            ),
        )
        for number, (label, clip) in enumerate(examples)
    ]


def _within_groups(sets: Sequence[FeatureSet], folds: Ints) -> Ints:
    """Deal each class's clips out in turn, so that every fold leaves some of every group."""
    keys = [key for data in sets for key in zip(data.labels, data.groups, data.ids, strict=True)]
    places = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
    return np.where(folds == NEVER, NEVER, places % FOLDS)


def _measured(model: Model, sets: Sequence[FeatureSet], folds: Ints) -> Floats:
    """Return the clips' familiarities and scene distances without their folds, and their weights.

    Each class weighs the same, or the threshold would suit the common ones and reject the rare.
    """
    found = [np.empty((3, 0))]
    sizes = Counter(label for data in sets for label in data.labels)
    with model.source.progress.stage("Calibrating rejection", FOLDS) as advance:
        for held in held_out_folds(sets, folds):
            if held:
                familiarity = model.familiarity
                for data in held:
                    familiarity = familiarity.with_clips(data, model.record.names, sign=-1)
                classifier = classifier_without(model, held)
                for data in held:
                    own, distance = familiarity.measure(data.features)
                    weights = [1 / max(sizes[label], FEWEST_WEIGHED) for label in data.labels]
                    own = own * classifier.likeness(data.features)
                    found.append(np.array([own, distance, weights]))
            advance()
    return np.concatenate(found, 1)
