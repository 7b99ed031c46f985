"""A clip as the encoder sees it: fitted into a square, in its plain view or an augmented one.

Frames are fitted here, with Pillow, because transformers' processors resize differently depending
on whether torchvision is installed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from reelkeep.core.arrays import Floats, Ints, Pixels
from reelkeep.core.machine import ordered_map
from reelkeep.core.spec import FeatureSpec, Framing, Preprocessing, Zoom
from reelkeep.data.clips import Clip
from reelkeep.encoders.zoom import SURVEYED_FRAMES, zoomed
from reelkeep.video.reader import centres
from reelkeep.video.rendering import Rendering, Sample

SCALES = 1, 0.875, 0.75, 0.66
# A crop's width and height, as shares of the frame. They are at most one scale apart.
CROPS = [(a, b) for n, a in enumerate(SCALES) for b in SCALES[max(n - 1, 0) : n + 2]]

SMALLEST_AREA = 0.5
MOST_STRETCH = 4 / 3
MOST_COLOUR_CHANGE = 0.3
ENHANCERS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
HELD_BYTES = 2**29
# A zoom cuts its square from frames whose short side has at most this many pixels.
ZOOMED_SIDE = 512


class Fitting(Protocol):
    """The part of a feature spec that says how a frame is fitted."""

    @property
    def framing(self) -> Framing: ...

    @property
    def preprocessing(self) -> Preprocessing: ...


@dataclass(frozen=True)
class View:
    """View 0 is the plain one. The others depend only on the clip's content and their number."""

    number: int = 0
    mirrored: bool = False

    def __str__(self) -> str:
        return f"{self.number}{'-mirrored' * self.mirrored}"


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


def scaled_size(width: int, height: int, spec: Fitting) -> tuple[int, int]:
    """A frame's size before it is cropped or padded to the square, about its centre."""
    setup = spec.preprocessing
    if spec.framing == "squash":
        return setup.size, setup.size
    if spec.framing == "crop":
        short = min(width, height)
        return setup.resize * width // short, setup.resize * height // short
    long = max(width, height)
    return max(round(setup.size * width / long), 1), max(round(setup.size * height / long), 1)


def fit_frame(image: Image.Image, spec: Fitting) -> Pixels:
    """Returns uint8 of shape (size, size, 3). Padding is black, as in letterboxed footage."""
    size, (width, height) = spec.preprocessing.size, scaled_size(*image.size, spec)
    image = image.resize((width, height), Image.Resampling(spec.preprocessing.resample))
    left, top = int((width - size) / 2), int((height - size) / 2)
    return np.asarray(image.crop((left, top, left + size, top + size)))


def jittered(
    frames: Sequence[Pixels] | Pixels, spec: FeatureSpec, random: np.random.Generator, mirror: bool
) -> Pixels:
    """Give a clip's frames one random crop and, with `mirror`, mirror every other clip.

    The frames may have any size. The result is uint8 (frames, size, size, 3).
    """
    images = [Image.fromarray(frame) for frame in frames]
    if spec.framing == "pad":
        images = [Image.fromarray(fit_frame(image, spec)) for image in images]
    whole = np.array(images[0].size)
    sides = np.array(CROPS[random.integers(len(CROPS))])
    sides = sides * (whole.min() if spec.framing == "crop" else whole)
    start = random.random(2) * (whole - sides)
    corners, setup = np.array([start, start + sides]) / whole, spec.preprocessing

    def cropped(image: Image.Image) -> Pixels:
        left, top, right, bottom = (corners.clip(0, 1) * image.size).ravel().tolist()
        sizes, box = (setup.size, setup.size), (left, top, right, bottom)
        return np.asarray(image.resize(sizes, Image.Resampling(setup.resample), box))

    clip = np.stack(list(map(cropped, images)))
    return clip[:, :, ::-1].copy() if mirror and random.random() < 0.5 else clip


def augmented_views(count: int, flip: bool) -> list[View]:
    """With `flip`, every other view is mirrored."""
    return [View(number, flip and number % 2 == 1) for number in range(1, count + 1)]


def rendering_for(*specs: FeatureSpec) -> Rendering:
    """Say how to read frames for encoders. At `exact`, the decoder shrinks them only for a zoom."""
    first, side = specs[0], 2 * max(spec.preprocessing.resize for spec in specs)
    if first.zoom:
        return Rendering(ZOOMED_SIDE, first.region, first.levels)
    return Rendering(None if first.speed == "exact" else side, first.region, first.levels)


def zoomed_samples(
    clip: Clip, positions: Sequence[Floats], renderings: Sequence[Rendering], zoom: Zoom | None
) -> list[Sample]:
    """Read a clip's frames at each array of `positions`. A zoom surveys the clip once for all."""
    if not zoom:
        return clip.samples(positions, renderings)
    survey = clip.sample(centres(SURVEYED_FRAMES), renderings[0])
    return [replace(survey, frames=own) for own in zoomed(survey.frames, zoom, positions)]


def render(clip: Clip, view: View, spec: FeatureSpec) -> Pixels:
    return sample_view(clip, view, spec).fit(spec)


def sample_view(clip: Clip, view: View, spec: FeatureSpec) -> Frames:
    return sample_views(clip, view, [spec])[0]


def sample_views(clip: Clip, view: View, specs: Sequence[FeatureSpec]) -> list[Frames]:
    """Read a clip for each of the encoders of A+B. Its frames are those that it gets alone."""
    if view.number:
        return [_augmented_view(clip, view, spec) for spec in specs]
    positions = [centres(spec.frames) for spec in specs]
    samples = zoomed_samples(clip, positions, list(map(rendering_for, specs)), specs[0].zoom)
    return [Frames(each.frames, damage=each.damage, doubts=each.doubts) for each in samples]


def _augmented_view(clip: Clip, view: View, spec: FeatureSpec) -> Frames:
    """Take a random frame of each segment, with one crop and one change of colour for all."""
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


def _random_frames(clip: Clip, spec: FeatureSpec, random: np.random.Generator) -> list[Pixels]:
    positions = (np.arange(spec.frames) + random.random(spec.frames)) / spec.frames
    return zoomed_samples(clip, [positions], [rendering_for(spec)], spec.zoom)[0].frames


def _random_box(width: int, height: int, random: np.random.Generator) -> tuple[int, int, int, int]:
    area, stretch = random.uniform(SMALLEST_AREA, 1), MOST_STRETCH ** random.uniform(-1, 1)
    across = min(math.ceil(width * math.sqrt(area * stretch)), width)
    down = min(math.ceil(height * math.sqrt(area / stretch)), height)
    left, top = int(random.integers(width - across + 1)), int(random.integers(height - down + 1))
    return left, top, left + across, top + down
