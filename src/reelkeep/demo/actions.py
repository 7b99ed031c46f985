"""The demo's actions. Each draws one moment, `t` from 0 to 1, on a square of side 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from PIL import ImageDraw

Point = tuple[float, float]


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


def bouncing(pen: Pen, t: float) -> None:
    pen.line((-0.45, 0.35), (0.45, 0.35))
    pen.circle(0.6 * t - 0.3, 0.23 - 0.5 * abs(math.sin(math.pi * (2 * t + pen.phase))), 0.11)


def spinning(pen: Pen, t: float) -> None:
    pen.polygon(*(_polar(0.14 if i % 2 else 0.36, i / 10 + t / 3 + pen.phase) for i in range(10)))


def raining(pen: Pen, t: float) -> None:
    for drop in range(24):
        x, y = drop / 20 - 0.6, (0.618 * drop + 1.3 * t + pen.phase) % 1 - 0.55
        pen.line((x, y), (x + 0.02, y + 0.1))


def _figure(pen: Pen, arms: tuple[float, float], legs: tuple[float, float]) -> None:
    """A stick figure. Limbs point at angles in turns, where a quarter is straight down."""
    pen.circle(0, -0.3, 0.08)
    pen.line((0, -0.25), (0, 0.1))
    for joint, angles in (-0.16, arms), (0.1, legs):
        for angle in angles:
            x, y = _polar(0.3, angle)
            pen.line((0, joint), (x, joint + y))


def waving(pen: Pen, t: float) -> None:
    _figure(pen, (-0.09 + 0.06 * math.sin(math.tau * (2 * t + pen.phase)), 0.3), (0.23, 0.27))


def star_jumps(pen: Pen, t: float) -> None:
    spread = (1 + math.sin(math.tau * (2 * t + pen.phase))) / 2
    arm, leg = 0.08 + 0.3 * spread, 0.02 + 0.1 * spread
    _figure(pen, (0.25 - arm, 0.25 + arm), (0.25 - leg, 0.25 + leg))


def rippling(pen: Pen, t: float) -> None:
    for y in -0.2, 0, 0.2:
        pen.line(
            *(
                (i / 40, y + 0.06 * math.sin(i / 2.5 + 9 * t + 6 * pen.phase))
                for i in range(-20, 21)
            )
        )


def filling(pen: Pen, t: float) -> None:
    pen.line((-0.22, -0.35), (-0.22, 0.35), (0.22, 0.35), (0.22, -0.35))
    level = 0.33 - 0.64 * t
    pen.polygon((-0.22, level), (-0.22, 0.35), (0.22, 0.35), (0.22, level))


def draining(pen: Pen, t: float) -> None:
    """`filling` backwards: only frame order tells the two apart."""
    filling(pen, 1 - t)


ACTIONS: dict[str, Callable[[Pen, float], None]] = {
    action.__name__: action
    for action in (bouncing, draining, filling, raining, rippling, spinning, star_jumps, waving)
}


def circling_clockwise(pen: Pen, t: float) -> None:
    _figure(pen, (1.5 * t + pen.phase, 0.3), (0.23, 0.27))


def circling_anticlockwise(pen: Pen, t: float) -> None:
    circling_clockwise(pen, 1 - t)


def waving_slowly(pen: Pen, t: float) -> None:
    waving(pen, t / 2)


def waving_quickly(pen: Pen, t: float) -> None:
    waving(pen, 1.5 * t)


def raising_arms(pen: Pen, t: float) -> None:
    arm = 0.05 + (0.3 + 0.08 * pen.phase) * t
    _figure(pen, (0.25 - arm, 0.25 + arm), (0.23, 0.27))


def lowering_arms(pen: Pen, t: float) -> None:
    raising_arms(pen, 1 - t)


# The two actions of each pair go through the same poses, so no single frame tells them apart.
MOVEMENTS: dict[str, Callable[[Pen, float], None]] = {
    action.__name__: action
    for pair in (
        (circling_clockwise, circling_anticlockwise),
        (waving_slowly, waving_quickly),
        (raising_arms, lowering_arms),
    )
    for action in pair
}
