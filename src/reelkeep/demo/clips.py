"""The demo's actions, and rendering them as video files.

Each action draws one moment, `t` from 0 to 1, on a square of side 1.
"""

import colorsys
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from reelkeep.core.progress import Progress
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.video.writer import write_video

SIDE, RATE, FRAMES = 224, 12, 24
CLIPS_PER_CLASS = {"train": 8, "test": 4}

Point = tuple[float, float]


def render_clips(folder: Path, progress: Progress) -> ClipSet:
    """Write SPLIT/CLASS/N.mp4, the same on every run."""
    clips = [
        Clip(folder / split / action / f"{number + 1}.mp4", action, split)
        for split, count in CLIPS_PER_CLASS.items()
        for action in ACTIONS
        for number in range(count)
    ]
    with progress.stage("Rendering clips", len(clips)) as advance:
        for seed, clip in enumerate(clips):
            _render(clip, np.random.default_rng(seed))
            advance()
    return ClipSet(str(folder), tuple(clips))


@dataclass(frozen=True)
class Pen:
    """Draws in units of `scale` pixels about `origin`, the picture's nominal centre."""

    canvas: ImageDraw.ImageDraw
    colour: tuple[int, int, int]
    origin: Point
    scale: float
    phase: float  # From 0 to 1: where a cyclic action starts.

    def line(self, *points: Point) -> None:
        width = round(0.03 * self.scale)
        self.canvas.line(self._pixels(*points), self.colour, width, joint="curve")

    def polygon(self, *points: Point) -> None:
        self.canvas.polygon(self._pixels(*points), self.colour)

    def circle(self, x: float, y: float, radius: float) -> None:
        box = self._pixels((x - radius, y - radius), (x + radius, y + radius))
        self.canvas.ellipse(box, self.colour)

    def _pixels(self, *points: Point) -> list[Point]:
        return [
            (self.origin[0] + x * self.scale, self.origin[1] + y * self.scale) for x, y in points
        ]


def _polar(radius: float, turns: float) -> Point:
    return radius * math.cos(math.tau * turns), radius * math.sin(math.tau * turns)


def _figure(pen: Pen, arms: tuple[float, float], legs: tuple[float, float]) -> None:
    """A stick figure. Limbs point at angles in turns, where a quarter is straight down."""
    pen.circle(0, -0.3, 0.08)
    pen.line((0, -0.25), (0, 0.1))
    for joint, angles in (-0.16, arms), (0.1, legs):
        for angle in angles:
            x, y = _polar(0.3, angle)
            pen.line((0, joint), (x, joint + y))


def _waving(pen: Pen, t: float) -> None:
    _figure(pen, (-0.09 + 0.06 * math.sin(math.tau * (2 * t + pen.phase)), 0.3), (0.23, 0.27))


def filling(pen: Pen, t: float) -> None:
    pen.line((-0.22, -0.35), (-0.22, 0.35), (0.22, 0.35), (0.22, -0.35))
    level = 0.33 - 0.64 * t
    pen.polygon((-0.22, level), (-0.22, 0.35), (0.22, 0.35), (0.22, level))


def draining(pen: Pen, t: float) -> None:
    filling(pen, 1 - t)


def approaching(pen: Pen, t: float) -> None:
    step = 0.015 * math.sin(math.tau * (2 * t + pen.phase))
    _figure(replace(pen, scale=pen.scale * (0.4 + 0.6 * t)), (0.2, 0.3), (0.22 + step, 0.28 + step))


def receding(pen: Pen, t: float) -> None:
    approaching(pen, 1 - t)


def waving_slowly(pen: Pen, t: float) -> None:
    _waving(pen, t / 2)


def waving_quickly(pen: Pen, t: float) -> None:
    _waving(pen, 1.5 * t)


def raising_arms(pen: Pen, t: float) -> None:
    arm = 0.05 + (0.3 + 0.08 * pen.phase) * t
    _figure(pen, (0.25 - arm, 0.25 + arm), (0.23, 0.27))


def lowering_arms(pen: Pen, t: float) -> None:
    raising_arms(pen, 1 - t)


# The two actions of each pair go through the same poses, so no single frame tells them apart.
PAIRS = (
    (raising_arms, lowering_arms),
    (waving_slowly, waving_quickly),
    (filling, draining),
    (approaching, receding),
)
ACTIONS: dict[str, Callable[[Pen, float], None]] = {
    action.__name__: action for pair in PAIRS for action in pair
}


def _render(clip: Clip, random: np.random.Generator) -> None:
    """Colours, place, size and timing vary, and say nothing of the class."""
    background, colour = _colour(random, 0.3, 0.92), _colour(random, 0.8, 0.55)
    x, y = SIDE * random.uniform(0.42, 0.58, 2)
    scale, phase = SIDE * random.uniform(0.75, 1), random.random()
    images = [Image.new("RGB", (SIDE, SIDE), background) for _ in range(FRAMES)]
    for number, image in enumerate(images):
        pen = Pen(ImageDraw.Draw(image), colour, (x, y), scale, phase)
        ACTIONS[clip.label](pen, number / (FRAMES - 1))
    write_video(clip.path, images, RATE)


def _colour(random: np.random.Generator, saturation: float, value: float) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb(random.random(), saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)
