"""Choosing a new model's zoom, from the pixels of some of its training clips.

No zoom suits all footage: a square helps only a small actor, and each mode hides something that may
be what tells the classes apart. So a mode is used only if the clips call for it, and if their
labels do not go with what it hides.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from typing import NamedTuple, cast

import numpy as np

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import VideoError
from reelkeep.core.machine import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.settings import SourceSpec
from reelkeep.core.spec import Zoom
from reelkeep.data.clips import HELD_OUT_SPLITS, Clip, ClipSet
from reelkeep.encoders.zoom import FAR, SURVEYED_FRAMES, Movement
from reelkeep.video.reader import centres
from reelkeep.video.rendering import Rendering

log = logging.getLogger(__name__)

# With fewer clips that show movement, nothing is zoomed, and with fewer than 24 nothing followed.
FEWEST_CLIPS, FEWEST_TO_FOLLOW = 8, 24
# The first clips decide all but whether to follow, which takes more to be sure of.
FIRST_CLIPS, MOST_CLIPS = 32, 96
SURVEY_SIDE = 256
# In the median clip, a small actor moves less of the picture, and is less of its short side across.
SMALL_AREA, SMALL_SIZE = 0.03, 0.58
# The busier end of a loosely trimmed clip changes less than this share of what its action does.
QUIET_END = 0.55
# Following is considered if the actor goes far in this share of the clips.
TRAVELLING_SHARE = 0.15
# A mode is left out if the labels explain more than this share of the variance of what it hides.
# The path gets the lowest bound, since a square that follows hides the most.
TELLING_PATH, TELLING_PLACE, TELLING_TIME = 0.2, 0.6, 0.7
# Differences in places and times, as shares of the frame and the clip, matter only beyond this.
NEGLIGIBLE = 0.03

DESCRIPTIONS = {
    "still": "a square around what moves",
    "follow": "a square that follows what moves",
    "paced": "more frames of the moments that change",
}


class _Measures(NamedTuple):
    label: str
    area: float
    size: float
    travel: float
    busier_end: float
    place: Floats  # The centre of the movement.
    path: Floats  # How far it goes across and down, with and without a sign.
    time: Floats  # When the change is half done, and how long most of it takes.


def choose_zoom(data: ClipSet, source: SourceSpec, progress: Progress) -> Zoom | None:
    """Test and validation clips count only if there are no others, and then without labels."""
    training = [clip for clip in data.clips if clip.split not in HELD_OUT_SPLITS]
    sample = _sample([clip for clip in training or data.clips if not clip.fault])
    if source.frames > SURVEYED_FRAMES:
        return None
    if len(sample) < FEWEST_CLIPS:
        log.info("With under %d clips to choose a zoom from, zoom=off is kept.", FEWEST_CLIPS)
        return None
    rendering = Rendering(SURVEY_SIDE, source.settings.region, source.settings.levels)

    def measured(clips: Sequence[Clip]) -> list[_Measures]:
        found = []
        with progress.stage("Choosing the zoom", len(clips)) as advance:
            for each in ordered_map(lambda clip: _measures(clip, rendering), clips):
                found += [each if training else each._replace(label="")] if each else []
                advance()
        return found

    if len(first := measured(sample[:FIRST_CLIPS])) < FEWEST_CLIPS:
        return None
    modes = []
    if _needs_square(first):
        travels = np.mean([each.travel > FAR for each in first]) >= TRAVELLING_SHARE
        rest = sample[FIRST_CLIPS:MOST_CLIPS]
        follows = travels and _may_follow(first + (measured(rest) if rest else []))
        modes.append("follow" if follows else "still")
    if _needs_pacing(first):
        modes.append("paced")
    if not modes:
        return None
    described = ", and ".join(DESCRIPTIONS[mode] for mode in modes)
    log.info("These clips get zoom=%s: the encoders see %s.", zoom := "+".join(modes), described)
    return cast(Zoom, zoom)


def _sample(clips: Sequence[Clip]) -> list[Clip]:
    """Shuffle the clips, in the same way for any order of them, and deal them out by class.

    Each class comes with two clips at a time, so that even a few clips show the spread within it.
    """
    ordered, classes = sorted(clips, key=lambda clip: clip.name), defaultdict(list)
    for row in np.random.default_rng(0).permutation(len(ordered)):
        classes[ordered[row].label].append(ordered[row])
    pairs = ([own[at : at + 2] for at in range(0, len(own), 2)] for own in classes.values())
    return list(chain.from_iterable(chain.from_iterable(zip_longest(*pairs, fillvalue=()))))


def _measures(clip: Clip, rendering: Rendering) -> _Measures | None:
    """Return None if nothing moves. Encoding reports the clips that cannot be read."""
    with suppress(VideoError):
        frames = clip.sample(centres(SURVEYED_FRAMES), rendering).frames
        if (movement := Movement.of(frames)).area:
            change, track, end = movement.change, movement.track, SURVEYED_FRAMES // 8
            busier_end = max(change[:end].mean(), change[-end:].mean())
            early, half, late = np.searchsorted(
                change.cumsum() / change.sum(), [0.1, 0.5, 0.9]
            ) / len(change)
            return _Measures(
                clip.label,
                movement.area,
                movement.actor_size,
                movement.travel,
                busier_end / max(np.sort(change)[-end], 1e-9),
                movement.whole_box.mean(0),
                np.concatenate([track[-1] - track[0], np.ptp(track, axis=0)]),
                np.array([half, late - early]),
            )
    return None


def _needs_square(clips: Sequence[_Measures]) -> bool:
    area, size = np.median([(each.area, each.size) for each in clips], 0)
    small = area < SMALL_AREA and size < SMALL_SIZE
    return small and (_explained(clips, "place") or 0) <= TELLING_PLACE


def _may_follow(clips: Sequence[_Measures]) -> bool:
    share = _explained(clips, "path")
    return len(clips) >= FEWEST_TO_FOLLOW and share is not None and share <= TELLING_PATH


def _needs_pacing(clips: Sequence[_Measures]) -> bool:
    loose = bool(np.median([each.busier_end for each in clips]) < QUIET_END)
    return loose and (_explained(clips, "time") or 0) <= TELLING_TIME


def _explained(clips: Sequence[_Measures], measure: str) -> float | None:
    """Return the largest share of a measure's variance that the labels explain, beyond chance.

    It is None unless there are two classes, and some have several clips.
    """
    values = np.array([getattr(each, measure) for each in clips])
    names, labels = np.unique([each.label for each in clips], return_inverse=True)
    if not 1 < len(names) < len(clips):
        return None
    means = np.array([values[labels == label].mean(0) for label in range(len(names))])
    within = np.square(values - means[labels]).sum(0) / (len(clips) - len(names))
    total = values.var(0, ddof=1)
    return float(((total - within) / (total + NEGLIGIBLE**2)).max())
