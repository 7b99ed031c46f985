"""Calibrating a model to a camera that it was not taught with, from unlabelled footage.

Another scene shifts every feature by about the same amount. That offset is estimated from the
footage's mean, which also depends on what happens in it. So each action that the footage seems to
show counts about alike, and the fewer of them there are, the less of the offset is trusted.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from reelkeep.core.arrays import Floats, Ints, uniform_frames
from reelkeep.core.errors import DataError, SettingsError, VideoError
from reelkeep.core.machine import ordered_map
from reelkeep.core.results import CameraReport
from reelkeep.core.text import counted
from reelkeep.data.clips import Clip, ClipSet, class_name
from reelkeep.data.feature_set import FeatureSet
from reelkeep.data.ranges import tidy
from reelkeep.data.sources import DataSet
from reelkeep.encoders.cache import camera_group
from reelkeep.encoders.zoom import Movement
from reelkeep.model.model import Model
from reelkeep.model.record import Camera
from reelkeep.model.rejection import REJECT_RATE, mean_embeddings, without_offset
from reelkeep.video.reader import centres, duration_seconds
from reelkeep.video.rendering import Rendering

log = logging.getLogger(__name__)

FEWEST_CLIPS, MOST_CLIPS = 10, 200
# If this many clips show movement, the others are left out: they may be an empty room.
FEWEST_MOVING, THUMBNAIL_SIDE = 5, 128
# A clip's weight is 1 / (the share of the clips that got its label + this).
RARE_SHARE = 0.05
# The variance that a new scene adds to the scores, as a share of that between classes.
SCENE_VARIANCE = 0.25
# At these percentiles, the footage is compared with taught clips. The lower ratio counts.
LEVEL_RATES = 10, 50


def with_camera(
    model: Model, name: str, sets: list[DataSet], skip_bad: bool
) -> tuple[Model, CameraReport]:
    """Store a camera's offset and threshold, in place of any under that name."""
    if not (name := class_name(name)):
        raise DataError("A camera's name is empty.")
    if model.classifier.settings.needs().frames:
        method = model.record.method
        raise SettingsError(
            f"{method} scores pixels, so an offset of its features is no use to it."
        )
    every, moving = _features(model, name, sets, skip_bad)
    features = every[moving] if moving.sum() >= FEWEST_MOVING else every
    labels = _likely_labels(model, features)
    weights = 1 / (np.bincount(labels)[labels] / len(labels) + RARE_SHARE)
    weights /= weights.sum()
    # The mean of k of all K classes is off by (1 / k - 1 / K) times the variance between them.
    actions = 1 / np.square(np.bincount(labels, weights)).sum()
    mix_variance = max(1 / actions - 1 / max(len(model.names), 2), 0)
    trust = float(SCENE_VARIANCE / (SCENE_VARIANCE + mix_variance))
    # One still picture may be a new scene, or the empty room of a taught one.
    if idle := moving.sum() < FEWEST_MOVING and actions < 1.5:
        log.warning("Next to nothing happens in this footage, so the camera is left as it is.")
        trust = 0
    mean = weights @ mean_embeddings(features)
    after = model.with_camera(name, Camera(len(every), trust), mean)
    if model.calibrations.anywhere.uncalibrated_reason:
        return after, CameraReport(name, len(every), 100 * trust, None, None)

    if not idle:
        own = model.measure(without_offset(features, after.offset(name))).familiarity
        ours = np.percentile(own, LEVEL_RATES, method="inverted_cdf", weights=weights)
        taught = np.array(list(map(model.calibrations.strictest.threshold, LEVEL_RATES)))
        # The actions that the footage lacks will be less familiar than those that it has.
        level = float((ours / taught.clip(1e-6)).min().clip(0, 1) * (1 + trust) / 2)
        after = after.with_camera(name, Camera(len(every), trust, level), mean)
    before = model.calibrations.at(REJECT_RATE).rejects(*model.measure(every))
    corrected = model.measure(without_offset(every, after.offset(name)))
    now = after.calibrations_for(name).at(REJECT_RATE).rejects(*corrected)
    unknown = (100 * float(each.mean()) for each in (before, now))
    return after, CameraReport(name, len(every), 100 * trust, *unknown)


def _likely_labels(model: Model, features: Floats) -> Ints:
    """A large offset makes all clips look like one class, so the clips are also tried centred.

    That counts only for those which are then clearly familiar, since centring footage of a single
    action leaves noise.
    """
    labels: Ints = model.scores(features).argmax(1)
    if model.calibrations.anywhere.uncalibrated_reason:
        return labels
    offset = mean_embeddings(features).mean(0) - model.familiarity.means.mean(0)
    centred, least = without_offset(features, offset), model.calibrations.strictest.threshold(10)
    clear = model.measure(centred).familiarity >= least
    return np.where(clear, model.scores(centred).argmax(1), labels)


def _features(
    model: Model, name: str, sets: list[DataSet], skip_bad: bool
) -> tuple[Floats, NDArray[np.bool_]]:
    """Encode up to `MOST_CLIPS` clips from all over the data, and say in which something moves."""
    if not sets:
        raise DataError("No footage was given.")
    window = model.window_seconds
    sets = [
        replace(data, clips=tuple(each for clip in data.clips for each in _windows(clip, window)))
        if isinstance(data, ClipSet)
        else data
        for data in sets
    ]
    total, found = sum(map(len, sets)), list[FeatureSet]()
    _require_enough(total, window, sets[0])
    for data in sets:
        count = -(-len(data) * min(total, MOST_CLIPS) // total)
        data = data.select(uniform_frames(len(data), count).tolist())
        source = model.source.resolved_for(data)
        source.note_groups(data := source.identify(data))
        if isinstance(data, ClipSet):
            clips = (replace(clip, group=camera_group(name)) for clip in data.clips)
            data = replace(data, clips=tuple(clips))
        found.append(source.features(data, augment=False, skip_bad=skip_bad))
    _require_enough(sum(map(len, found)), window, sets[0])
    settings = model.record.source.settings
    rendering = Rendering(THUMBNAIL_SIDE, settings.region, settings.levels)

    def moves(clip: Clip | None) -> bool:
        """Features alone do not tell, and are all used."""
        return not clip or bool(Movement.of(clip.sample(centres(8), rendering).frames).area)

    every = (clip for data in found for clip in data.clips or [None] * len(data))
    moving = np.array(list(ordered_map(moves, every)))
    return np.concatenate([data.features[:] for data in found]), moving


def _windows(clip: Clip, window: float | None) -> Iterator[Clip]:
    """Cut a recording into windows. A clip that is not two of them long stays whole."""
    edges = np.empty(0)
    if window and clip.frames is None and not clip.fault:
        with suppress(VideoError):  # Encoding reports it.
            start, duration = clip.start_seconds or 0, duration_seconds(clip.path) or 0
            end = min(clip.end_seconds or duration, duration)
            edges = np.linspace(start, end, max(int((end - start) / window), 0) + 1)
    if len(edges) < 3:
        yield clip
        return
    for start, end in pairwise(edges):
        yield replace(clip, start_seconds=tidy(start), end_seconds=tidy(end), piece_of=None)


def _require_enough(clips: int, window: float | None, data: DataSet) -> None:
    if clips < FEWEST_CLIPS:
        length = f", or {FEWEST_CLIPS * window:.0f} s of recording" if window else ""
        raise DataError(
            f"it has {counted(clips, 'usable clip')}, but this takes {FEWEST_CLIPS}{length}.",
            "Give a few minutes, with as many of the actions as you can.",
            input=data.source,
        )
