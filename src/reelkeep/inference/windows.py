"""A recording as overlapping windows of encoded frames, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, tee
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Floats, Pixels, uniform_frames
from reelkeep.core.spec import FeatureSpec, join_streams, shape_of
from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.encoders.views import Frames, fit_frame

Item = TypeVar("Item")


class Window(NamedTuple):
    """`start` is the number of its first frame among those sampled."""

    start: int
    features: Floats  # (steps, width)
    frames: list[Pixels]  # As the first encoder's input is fitted.


class FittedFrame(NamedTuple):
    """A frame as each encoder takes it, and the features that image encoders have made of it."""

    fitted: list[Pixels]
    features: dict[int, Floats]


def fitted_frame(picture: Pixels, specs: Sequence[FeatureSpec]) -> FittedFrame:
    return FittedFrame([fit_frame(Image.fromarray(picture), spec) for spec in specs], {})


def encoded_window(
    start: int, frames: Sequence[FittedFrame], encodings: Sequence[LocalEncoding]
) -> Window:
    """Encode one window at once. An image encoder skips the frames that it has seen."""
    streams: list[Floats] = []
    for number, encoding in enumerate(encodings):
        own = [frames[n] for n in uniform_frames(len(frames), encoding.spec.frames)]
        if not encoding.spec.per_frame:
            streams += next(_encoded(encoding, [[frame.fitted[number] for frame in own]]))
            continue
        if new := [frame for frame in own if number not in frame.features]:
            (rows,) = next(_encoded(encoding, [[frame.fitted[number] for frame in new]]))
            for frame, row in zip(new, rows, strict=True):
                frame.features[number] = row
        streams.append(np.stack([frame.features[number] for frame in own]))
    features = join_streams(streams, shape_of([encoding.spec for encoding in encodings]))
    return Window(start, features, [frame.fitted[0] for frame in frames])


def encoded_windows(
    pictures: Iterable[Pixels], encodings: Sequence[LocalEncoding], stride: int
) -> Iterator[Window]:
    """Slide over a stream of frames. A window has as many as the encoder that takes the most."""
    specs = [encoding.spec for encoding in encodings]
    length, shape = max(spec.frames for spec in specs), shape_of(specs)
    # Frames are fitted at once, since the encoders read ahead and full frames are large.
    fitted = (fitted_frame(each, specs).fitted for each in pictures)
    behind, *copies = tee(fitted, 1 + len(specs))
    outputs = [
        _streams_by_window(encoding, map(itemgetter(number), copies[number]), length, stride)
        for number, encoding in enumerate(encodings)
    ]
    for (start, frames), *own in zip(slide(behind, length, stride), *outputs, strict=True):
        features = join_streams([stream for streams in own for stream in streams], shape)
        yield Window(start, features, [frame[0] for frame in frames])


def _streams_by_window(
    encoding: LocalEncoding, frames: Iterator[Pixels], length: int, stride: int
) -> Iterator[list[Floats]]:
    """An image encoder sees each frame once. Any other encoder sees each window."""
    chosen = uniform_frames(length, encoding.spec.frames)
    encoded = partial(_encoded, encoding)
    if not encoding.spec.per_frame:
        return encoded([own[n] for n in chosen] for _, own in slide(frames, length, stride))
    counted, frames = tee(frames)
    features = (row for (stream,) in encoded(_in_clips(frames, len(chosen))) for row in stream)
    unpadded = (row for _, row in zip(counted, features, strict=False))
    return ([np.stack(own)[chosen]] for _, own in slide(unpadded, length, stride))


def _encoded(encoding: LocalEncoding, clips: Iterable[list[Pixels]]) -> Iterator[list[Floats]]:
    for result in encoding.encode(clips, lambda clip: Frames(clip, fitted=True)):
        assert result.streams is not None
        yield result.streams


def slide(items: Iterable[Item], length: int, stride: int) -> Iterator[tuple[int, list[Item]]]:
    """Yield each window's start and items. The last window ends with the last item."""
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
