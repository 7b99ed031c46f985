"""The plain view of a clip and its augmented views, as the encoder sees them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from reelkeep.backbones.framing import fit_frame
from reelkeep.core.arrays import Ints, Pixels
from reelkeep.core.parallel import ordered_map
from reelkeep.core.spec import FeatureSpec
from reelkeep.data.clips import Clip
from reelkeep.features.jitter import jittered
from reelkeep.video.reader import centres
from reelkeep.video.rendering import Rendering

SMALLEST_AREA = 0.5
MOST_STRETCH = 4 / 3
MOST_COLOUR_CHANGE = 0.3
ENHANCERS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
HELD_BYTES = 2**29


@dataclass(frozen=True)
class View:
    """View 0 is the plain one. The others depend only on the clip's content and their number."""

    number: int = 0
    mirrored: bool = False

    def __str__(self) -> str:
        return f"{self.number}{'-mirrored' * self.mirrored}"


def augmented_views(count: int, flip: bool) -> list[View]:
    """With `flip`, every other view is mirrored."""
    return [View(number, flip and number % 2 == 1) for number in range(1, count + 1)]


class Frames(NamedTuple):
    """A clip's frames. Unless they are `fitted`, they still have the video's shape."""

    pictures: list[Pixels]
    fitted: bool = False
    damage: str | None = None
    doubts: tuple[str, ...] = ()

    def fit(self, spec: FeatureSpec) -> Pixels:
        """uint8 of shape (frames, size, size, 3)."""
        if self.fitted:
            return np.stack(self.pictures)
        return np.stack([fit_frame(Image.fromarray(picture), spec) for picture in self.pictures])


def rendering_for(*specs: FeatureSpec) -> Rendering:
    """Say how to read frames for encoders. The decoder may shrink them, except at `exact`."""
    first, side = specs[0], 2 * max(spec.preprocessing.resize for spec in specs)
    return Rendering(None if first.speed == "exact" else side, first.region, first.levels)


def render(clip: Clip, view: View, spec: FeatureSpec) -> Pixels:
    return sample_view(clip, view, spec).fit(spec)


def sample_view(clip: Clip, view: View, spec: FeatureSpec) -> Frames:
    if view.number == 0:
        sample = clip.sample(centres(spec.frames), rendering_for(spec))
        return Frames(sample.frames, damage=sample.damage, doubts=sample.doubts)

    # A random frame of each segment; one crop and one change of colour for the whole clip.
    random = np.random.default_rng([int(clip.hash, 16), view.number])
    frames = _random_frames(clip, spec, random)
    box = _random_box(frames[0].shape[1], frames[0].shape[0], random)
    factors = 1 + random.uniform(-MOST_COLOUR_CHANGE, MOST_COLOUR_CHANGE, len(ENHANCERS))

    def augment(frame: Pixels) -> Pixels:
        image = Image.fromarray(fit_frame(Image.fromarray(frame).crop(box), spec))
        for enhancer, factor in zip(ENHANCERS, factors, strict=True):
            image = enhancer(image).enhance(factor)
        return np.asarray(ImageOps.mirror(image) if view.mirrored else image)

    return Frames([augment(frame) for frame in frames], fitted=True)


def _random_frames(clip: Clip, spec: FeatureSpec, random: np.random.Generator) -> list[Pixels]:
    positions = (np.arange(spec.frames) + random.random(spec.frames)) / spec.frames
    return clip.sample(positions, rendering_for(spec)).frames


def _random_box(width: int, height: int, random: np.random.Generator) -> tuple[int, int, int, int]:
    area, stretch = random.uniform(SMALLEST_AREA, 1), MOST_STRETCH ** random.uniform(-1, 1)
    across = min(math.ceil(width * math.sqrt(area * stretch)), width)
    down = min(math.ceil(height * math.sqrt(area / stretch)), height)
    left, top = int(random.integers(width - across + 1)), int(random.integers(height - down + 1))
    return left, top, left + across, top + down


class ClipFrames:
    """Decodes clips on demand. With `hold`, up to 0.5 GiB of them stay for the next epoch."""

    def __init__(
        self,
        clips: Sequence[Clip],
        spec: FeatureSpec,
        views: Sequence[View] = (),
        hold: bool = True,
    ) -> None:
        self._room = HELD_BYTES if hold else 0
        self._clips, self._spec, self._views = clips, spec, [View(), *views]
        self._held: dict[tuple[int, int], Pixels] = {}

    def __call__(self, rows: Ints, views: Ints | int = 0) -> Pixels:
        """uint8 (rows, frames, size, size, 3), each row in its view. View 0 is the plain one."""
        wanted = list(zip(rows.tolist(), np.broadcast_to(views, len(rows)).tolist(), strict=True))
        on_threads = sum(key not in self._held for key in wanted) > 1
        return np.stack(list((ordered_map if on_threads else map)(self._one, wanted)))

    def augmented(self, rows: Ints, random: np.random.Generator, mirror: bool) -> Pixels:
        """Decode a random frame of each segment, and crop each clip at random."""

        def one(work: tuple[int, int]) -> Pixels:
            clip, own = self._clips[work[0]], np.random.default_rng(work[1])
            return jittered(_random_frames(clip, self._spec, own), self._spec, own, mirror)

        seeds = random.integers(2**62, size=len(rows))
        return np.stack(list(ordered_map(one, zip(rows, seeds, strict=True))))

    def _one(self, key: tuple[int, int]) -> Pixels:
        if (frames := self._held.get(key)) is None:
            frames = render(self._clips[key[0]], self._views[key[1]], self._spec)
            if (len(self._held) + 1) * frames.nbytes <= self._room:
                self._held[key] = frames
        return frames
