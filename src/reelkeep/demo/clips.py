"""Rendering the demo's clips as video files."""

import colorsys
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from reelkeep.core.progress import Progress
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.demo.actions import ACTIONS, Pen

SIDE, RATE, FRAMES = 224, 12, 24
CLIPS_PER_CLASS = {"train": 8, "test": 4}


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


def _render(clip: Clip, random: np.random.Generator) -> None:
    """Colours, place, size and timing vary, and say nothing of the class."""
    background, colour = _colour(random, 0.3, 0.92), _colour(random, 0.8, 0.55)
    x, y = SIDE * random.uniform(0.42, 0.58, 2)
    scale, phase = SIDE * random.uniform(0.75, 1), random.random()
    clip.path.parent.mkdir(parents=True, exist_ok=True)
    with clip.path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        # Builds of FFmpeg without GPL parts have no H.264 encoder.
        stream = container.add_stream(
            "libx264" if "libx264" in av.codecs_available else "mpeg4", RATE
        )
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width = stream.codec_context.height = SIDE
        stream.codec_context.thread_count = 1
        for number in range(FRAMES):
            image = Image.new("RGB", (SIDE, SIDE), background)
            pen = Pen(ImageDraw.Draw(image), colour, (x, y), scale, phase)
            ACTIONS[clip.label](pen, number / (FRAMES - 1))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")))
        container.mux(stream.encode(None))


def _colour(random: np.random.Generator, saturation: float, value: float) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb(random.random(), saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)
