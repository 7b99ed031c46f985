"""A recording as overlapping windows of encoded frames, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from reelkeep.backbones.framing import fit_frame
from reelkeep.core.arrays import Floats, Pixels
from reelkeep.features.encoding import LocalEncoding
from reelkeep.features.views import Frames, decoded_side
from reelkeep.video.stream import Flaws, stream_frames

Item = TypeVar("Item")


class Window(NamedTuple):
    """`start` is the number of its first frame among those sampled."""

    start: int
    features: Floats
    frames: list[Pixels]


def encoded_windows(
    path: Path, seconds: Floats, stride: int, encoding: LocalEncoding, flaws: Flaws
) -> Iterator[Window]:
    """Windows over the frames at `seconds`. Without an adapter, each frame is encoded once."""
    spec = encoding.spec
    stream = stream_frames(path, seconds, decoded_side(spec), flaws)
    pictures = (fit_frame(Image.fromarray(picture), spec) for picture in stream)

    def encoded(clips: Iterable[list[Pixels]]) -> Iterator[Floats]:
        for result in encoding.encode(clips, lambda clip: Frames(clip, fitted=True)):
            assert result.features is not None
            yield result.features

    if spec.adapter:
        windows, ahead = tee(slide(pictures, spec.frames, stride))
        for (start, frames), clip in zip(windows, encoded(own for _, own in ahead), strict=True):
            yield Window(start, clip, frames)
        return
    behind, first = tee(pictures)
    features = (frame for clip in encoded(_in_clips(first, spec.frames)) for frame in clip)
    for start, pairs in slide(zip(behind, features, strict=False), spec.frames, stride):
        yield Window(start, np.stack([pair[1] for pair in pairs]), [pair[0] for pair in pairs])


def slide(items: Iterable[Item], length: int, stride: int) -> Iterator[tuple[int, list[Item]]]:
    """Each window's start and items. The last one ends with the last item."""
    window: deque[Item] = deque(maxlen=length)
    start = -length
    for start, item in enumerate(items, 1 - length):
        window.append(item)
        if start >= 0 and start % stride == 0:
            yield start, list(window)
    if window and (start < 0 or start % stride):
        yield max(start, 0), _filled(list(window), length)


def _in_clips(pictures: Iterator[Pixels], length: int) -> Iterator[list[Pixels]]:
    while clip := list(islice(pictures, length)):
        yield _filled(clip, length)


def _filled(items: list[Item], length: int) -> list[Item]:
    return items + items[-1:] * (length - len(items))
