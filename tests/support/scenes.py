"""Footage of actors, red unless said otherwise, in a textured room."""

import numpy as np
from PIL import Image

from support.samples import write_video

WIDTH, HEIGHT, FRAMES = 256, 144, 48
RED = 230, 20, 20


def room(seed=0, width=WIDTH):
    cells = np.random.default_rng(seed).integers(70, 170, (HEIGHT // 12, width // 12, 3), np.uint8)
    return np.asarray(Image.fromarray(cells).resize((width, HEIGHT), Image.Resampling.BICUBIC))


def filmed(*tracks, size=16, seed=0, scene=0, noise=3, colour=RED):
    """Return frames with an actor at each track's (x, y) in pixels."""
    frames = np.stack([room(scene)] * (len(tracks[0]) if tracks else FRAMES)).astype(float)
    for track in tracks:
        for frame, (x, y) in zip(frames, np.subtract(track, size / 2).round().astype(int)):  # noqa: B905
            frame[max(y, 0) : y + size, max(x, 0) : x + size] = colour
    frames += np.random.default_rng(seed).normal(0, noise, frames.shape[:3])[..., None]
    return frames.clip(0, 255).astype(np.uint8)


def waving(x, y, direction=(1, 0), start=0, end=1, reach=10):
    """Return a track that swings about (x, y) between two shares of the clip, and else rests."""
    phase = ((np.linspace(0, 1, FRAMES) - start) / (end - start)).clip(0, 1)
    return np.add([x, y], reach * np.sin(4 * np.pi * phase)[:, None] * direction)


def walking(start, end):
    return np.linspace(start, end, FRAMES)


def redness(frame):
    """Return which pixels are an actor's."""
    return (frame[..., 0] > 190) & (frame[..., 1] < 60)


def write_waves(folder, count, seed=0, scene=0):
    """across/ and down/: loosely trimmed clips of a small actor, anywhere in the room."""
    random = np.random.default_rng(seed)
    for name, direction in ("across", (1, 0)), ("down", (0, 1)):
        for number in range(count):
            x, y, start = random.uniform([40, 40, 0.2], [WIDTH - 40, HEIGHT - 40, 0.4])
            frames = filmed(waving(x, y, direction, start, start + 0.4), scene=scene, noise=0)
            write_video(folder / name / f"{number}.mp4", frames, 24, preset="ultrafast")
    return folder
