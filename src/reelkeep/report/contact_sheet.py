"""A picture of a few clips of each class, as an encoder sees them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from reelkeep.core.arrays import Pixels, uniform_frames
from reelkeep.core.errors import DataError, VideoError
from reelkeep.core.files import atomic_write
from reelkeep.core.machine import ordered_map
from reelkeep.core.progress import Progress
from reelkeep.core.settings import FeatureSettings, SourceSpec
from reelkeep.core.spec import Framing, Preprocessing
from reelkeep.core.text import printable
from reelkeep.data.clips import Clip, ClipSet
from reelkeep.encoders.resolve import resolve_for_video, with_zoom
from reelkeep.encoders.views import ZOOMED_SIDE, View, fit_frame, render, zoomed_samples
from reelkeep.encoders.zoom_choice import choose_zoom
from reelkeep.report.plots import label, plot_style
from reelkeep.video.reader import centres
from reelkeep.video.rendering import Rendering

log = logging.getLogger(__name__)

CLIPS_PER_CLASS, FRAMES_PER_CLIP, MOST_CLASSES = 3, 4, 120
FRAME_PIXELS, DPI = 128, 100
NAME_INCHES, CAPTION_INCHES, GAP_INCHES = 2.0, 0.3, 0.1
USUAL_INPUT = Preprocessing(size=224, resize=224, resample=3, mean=(0, 0, 0), std=(1, 1, 1))


class _UsualFitting(NamedTuple):
    framing: Framing
    preprocessing: Preprocessing = USUAL_INPUT


def previewer(
    clips: ClipSet, settings: FeatureSettings, backbone: str, progress: Progress
) -> Callable[[Clip], Pixels]:
    """Of A+B, the smaller input is shown. Without a backbone, nothing is downloaded."""
    source = SourceSpec(settings=settings, backbone=backbone)
    source = resolve_for_video(source, progress) if backbone else source
    zoom = choose_zoom(clips, source, progress) if settings.zoom == "auto" else settings.chosen_zoom
    if backbone:
        spec = min(with_zoom(source, zoom).encoders, key=lambda spec: spec.preprocessing.size)
        return lambda clip: render(clip, View(), spec)

    def usual(clip: Clip) -> Pixels:
        rendering = Rendering(ZOOMED_SIDE if zoom else None, settings.region, settings.levels)
        (sample,) = zoomed_samples(clip, [centres(source.frames)], [rendering], zoom)
        fitting = _UsualFitting(settings.framing)
        return np.stack([fit_frame(Image.fromarray(frame), fitting) for frame in sample.frames])

    return usual


def draw_contact_sheet(clips: Sequence[Clip], render: Callable[[Clip], Pixels], path: Path) -> None:
    """Draw a row for each class, with clips from all over its list."""
    classes = defaultdict(list)
    for clip in clips:
        classes[printable(clip.label)].append(clip)
    names = sorted(classes)[:MOST_CLASSES]
    if len(classes) > MOST_CLASSES:
        log.warning("%s shows only the first %d of %d classes.", path, MOST_CLASSES, len(classes))
    shown = [
        (row, column, own[number])
        for row, own in enumerate(classes[name] for name in names)
        for column, number in enumerate(uniform_frames(len(own), min(len(own), CLIPS_PER_CLASS)))
    ]

    def strip(clip: Clip) -> Pixels | None:
        with suppress(VideoError):
            frames = render(clip)
            chosen = frames[uniform_frames(len(frames), FRAMES_PER_CLIP)]
            small = (Image.fromarray(each).resize((FRAME_PIXELS,) * 2) for each in chosen)
            return np.hstack(list(map(np.asarray, small)))
        return None

    strips = ordered_map(strip, [clip for *_, clip in shown])
    captions = [printable(Path(clip.name).name) for *_, clip in shown]
    high, wide = FRAME_PIXELS / DPI, FRAMES_PER_CLIP * FRAME_PIXELS / DPI + GAP_INCHES
    width = NAME_INCHES + CLIPS_PER_CLASS * wide
    height = len(names) * (high + CAPTION_INCHES) + GAP_INCHES
    with plot_style([*names, *captions]):
        figure = Figure((width, height), dpi=DPI)
        inches = figure.dpi_scale_trans
        for (row, column, _), pixels, caption in zip(shown, strips, captions, strict=True):
            x, y = NAME_INCHES + column * wide, height - (row + 1) * (high + CAPTION_INCHES)
            if not column:
                name = label(names[row], 22)
                figure.text(x - GAP_INCHES, y + high / 2, name, ha="right", transform=inches)
            figure.text(x, y + high + 0.05, label(caption, 60), size=8, transform=inches)
            if pixels is not None:
                figure.figimage(pixels, round(x * DPI), round(y * DPI))
        with atomic_write(path) as file:
            try:
                figure.savefig(file, format="png")
            except OSError as error:
                raise DataError(f"cannot be written: {error.strerror}.", input=path) from None
