"""A clip's frames as an encoder would get them, without encoding."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from reelkeep.backbones.framing import fit_frame
from reelkeep.core.arrays import Pixels
from reelkeep.core.progress import choose_progress
from reelkeep.core.settings import DEFAULT_FRAMES, FeatureSettings
from reelkeep.core.source import SourceSpec
from reelkeep.core.spec import Framing, Preprocessing
from reelkeep.data.clips import Clip
from reelkeep.features.resolve import resolve_for_video
from reelkeep.features.views import View, render
from reelkeep.video.reader import centres
from reelkeep.video.rendering import Rendering

USUAL_INPUT = Preprocessing(size=224, resize=224, resample=3, mean=(0, 0, 0), std=(1, 1, 1))


class _UsualFitting(NamedTuple):
    framing: Framing
    preprocessing: Preprocessing = USUAL_INPUT


def previewer(settings: FeatureSettings, backbone: str | None) -> Callable[[Clip], Pixels]:
    """Of A+B, the smaller input is shown. Without a backbone, nothing is downloaded."""
    if backbone:
        source = SourceSpec(settings=settings, backbone=backbone)
        encoders = resolve_for_video(source, choose_progress(True)).encoders
        spec = min(encoders, key=lambda spec: spec.preprocessing.size)
        return lambda clip: render(clip, View(), spec)

    def usual(clip: Clip) -> Pixels:
        rendering = Rendering(None, settings.region, settings.levels)
        frames = clip.sample(centres(settings.frames or DEFAULT_FRAMES), rendering).frames
        fitting = _UsualFitting(settings.framing)
        return np.stack([fit_frame(Image.fromarray(frame), fitting) for frame in frames])

    return usual
