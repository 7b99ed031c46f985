"""Drawing a puppet in a random scene, in a given pose."""

import colorsys
import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]
Point = tuple[float, float]

SUPERSAMPLING = 2
PROPS = 5


class Pose(NamedTuple):
    """What a movement changes. Each value is 0 at rest, and seldom beyond 2 either way."""

    nearness: float
    arms: float
    lean: float
    screen: float  # How high a screen in front of the puppet stands.


class Puppet:
    """A puppet and its scene. Their colours, shapes and places are drawn from `random`."""

    def __init__(self, side: int, random: np.random.Generator) -> None:
        self._side, self._canvas = side, SUPERSAMPLING * side
        self._scene = _scene(self._canvas, random)
        self._body, self._limbs, self._head = (_colour(random, 0.9, 0.2, 0.6) for _ in range(3))
        self._screen = _colour(random, 0.4, 0.45, 0.7)
        self._centre = random.uniform(0.42, 0.58), random.uniform(0.45, 0.52)
        self._girth, self._thickness = random.uniform(0.16, 0.26), random.uniform(0.06, 0.1)
        self._head_corners = int(random.choice([4, 6, 24]))

    def draw(self, pose: Pose) -> Image.Image:
        picture, canvas = self._scene.copy(), self._canvas
        pen, height = ImageDraw.Draw(picture), canvas * 0.62 * math.exp(0.3 * pose.nearness)
        lean = math.radians(30 * pose.lean)

        def at(right: float, down: float) -> Point:
            """Place a point of the upright puppet, which is about 1 high."""
            x = right * math.cos(lean) - down * math.sin(lean)
            y = right * math.sin(lean) + down * math.cos(lean)
            return canvas * self._centre[0] + height * x, canvas * self._centre[1] + height * y

        arm, half = math.radians(90 + 75 * math.tanh(pose.arms)), self._girth / 2
        for side in -1, 1:
            hand = at(side * (half + 0.36 * math.sin(arm)), 0.36 * math.cos(arm) - 0.2)
            leg = at(side * half / 2, 0.1), at(side * (half + 0.04), 0.5)
            for limb in (at(side * half, -0.2), hand), leg:
                pen.line(limb, self._limbs, round(height * self._thickness))
        pen.polygon(
            [at(-half, -0.26), at(half, -0.26), at(half, 0.14), at(-half, 0.14)], self._body
        )
        head = *at(0, -0.38), 0.13 * height
        pen.regular_polygon(head, self._head_corners, -math.degrees(lean), self._head)
        for side in -1, 1:
            pen.regular_polygon((*at(side * 0.045, -0.4), 0.025 * height), 8, fill="white")

        top = canvas * (0.76 - 0.22 * math.tanh(pose.screen))
        for left in np.arange(0, canvas, canvas / 8):
            pen.rectangle((left, top, left + canvas / 8, canvas), self._screen, "black")
        return picture.reduce(SUPERSAMPLING)


def _scene(side: int, random: np.random.Generator) -> Image.Image:
    """Draw a pale sky, the ground and some props, against which a dark puppet stands out."""
    scene = Image.new("RGB", (side, side), _colour(random, 0.3, 0.8, 1))
    pen = ImageDraw.Draw(scene)
    pen.rectangle((0, side * random.uniform(0.5, 0.8), side, side), _colour(random, 0.3, 0.7, 0.95))
    for _ in range(PROPS):
        circle = *(side * random.random(2)), side * random.uniform(0.05, 0.15)
        corners, turn = int(random.choice([3, 4, 24])), random.uniform(0, 360)
        pen.regular_polygon(circle, corners, turn, _colour(random, 0.35, 0.7, 1))
    return scene


def _colour(
    random: np.random.Generator, saturation: float, darkest: float, lightest: float
) -> Colour:
    shares = colorsys.hsv_to_rgb(random.random(), saturation, random.uniform(darkest, lightest))
    red, green, blue = (round(255 * share) for share in shares)
    return red, green, blue
