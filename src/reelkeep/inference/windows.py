"""A recording as overlapping windows of encoded frames, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, starmap, tee
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from PIL import Image

from reelkeep.core.arrays import Floats, Pixels, uniform_frames
from reelkeep.core.spec import FeatureSpec, join_streams, shape_of
from reelkeep.encoders.views import Frames, fit_frame
from reelkeep.encoders.zoom import SURVEYED_FRAMES, zoomed
from reelkeep.video.reader import centres

Item = TypeVar("Item")


class WindowEncoding(Protocol):
    """An encoder, with or without the cache in front of it."""

    spec: FeatureSpec

    def encode_fitted(self, clips: Iterable[list[Pixels]]) -> Iterator[list[Floats]]: ...


class Window(NamedTuple):
    """`start` is the number of its first frame among those sampled."""

    start: int
    features: Floats  # (steps, width)
    frames: list[Pixels]  # The first encoder's input.


class FittedFrame(NamedTuple):
    """A frame as each encoder takes it, and the features that image encoders have made of it.

    A zoom depends on the whole window, so for one there is only the picture as it was read.
    """

    fitted: list[Pixels]
    features: dict[int, Floats]


def window_length(specs: Sequence[FeatureSpec]) -> int:
    """Return the number of sampled frames in a window."""
    return SURVEYED_FRAMES if specs[0].zoom else max(spec.frames for spec in specs)


def fitted_frame(picture: Pixels, specs: Sequence[FeatureSpec]) -> FittedFrame:
    if specs[0].zoom:
        return FittedFrame([picture], {})
    return FittedFrame([fit_frame(Image.fromarray(picture), spec) for spec in specs], {})


def encoder_inputs(
    frames: Sequence[FittedFrame], specs: Sequence[FeatureSpec]
) -> list[list[Pixels]]:
    """Return the frames that each encoder takes from a window, as it would from a clip."""
    if zoom := specs[0].zoom:
        pictures = [frame.fitted[0] for frame in frames]
        cut = zoomed(pictures, zoom, [centres(spec.frames) for spec in specs])
        return [list(Frames(own).fit(spec)) for own, spec in zip(cut, specs, strict=True)]
    return [
        [frames[n].fitted[number] for n in uniform_frames(len(frames), spec.frames)]
        for number, spec in enumerate(specs)
    ]


def encoded_window(
    start: int, frames: Sequence[FittedFrame], encodings: Sequence[WindowEncoding]
) -> Window:
    """Encode one window at once. An image encoder skips the frames that it has seen."""
    specs, streams = [encoding.spec for encoding in encodings], list[Floats]()
    inputs = encoder_inputs(frames, specs)
    for number, encoding in enumerate(encodings):
        if not encoding.spec.reuses_frames:
            streams += next(encoding.encode_fitted([inputs[number]]))
            continue
        own = [frames[n] for n in uniform_frames(len(frames), encoding.spec.frames)]
        if new := [frame for frame in own if number not in frame.features]:
            (rows,) = next(encoding.encode_fitted([[frame.fitted[number] for frame in new]]))
            for frame, row in zip(new, rows, strict=True):
                frame.features[number] = row
        streams.append(np.stack([frame.features[number] for frame in own]))
    return Window(start, join_streams(streams, shape_of(specs)), inputs[0])


def encoded_windows(
    pictures: Iterable[Pixels], encodings: Sequence[WindowEncoding], stride: int
) -> Iterator[Window]:
    """Slide over a stream of frames. An image encoder sees each once, and any other each window."""
    specs = [encoding.spec for encoding in encodings]
    length, shape = window_length(specs), shape_of(specs)
    # Frames are fitted at once, since the encoders read ahead and full frames are large.
    fitted = (fitted_frame(each, specs) for each in pictures)
    frames = list(tee(fitted, 1 + sum(spec.reuses_frames for spec in specs)))
    cut = ((at, encoder_inputs(own, specs)) for at, own in slide(frames.pop(), length, stride))
    windows = list(tee(cut, 1 + sum(not spec.reuses_frames for spec in specs)))

    def streams_by_window(number: int, encoding: WindowEncoding) -> Iterator[list[Floats]]:
        if encoding.spec.reuses_frames:
            own = (frame.fitted[number] for frame in frames.pop())
            return _frames_by_window(encoding, own, length, stride)
        return encoding.encode_fitted((inputs[number] for _, inputs in windows.pop()))

    outputs = list(starmap(streams_by_window, enumerate(encodings)))
    for (start, inputs), *own in zip(windows.pop(), *outputs, strict=True):
        features = join_streams([stream for streams in own for stream in streams], shape)
        yield Window(start, features, inputs[0])


def _frames_by_window(
    encoding: WindowEncoding, frames: Iterator[Pixels], length: int, stride: int
) -> Iterator[list[Floats]]:
    """Encode each frame once, and yield the features of each window."""
    chosen, encoded = uniform_frames(length, encoding.spec.frames), encoding.encode_fitted
    counted, frames = tee(frames)
    features = (row for (stream,) in encoded(_in_clips(frames, len(chosen))) for row in stream)
    unpadded = (row for _, row in zip(counted, features, strict=False))
    return ([np.stack(own)[chosen]] for _, own in slide(unpadded, length, stride))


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
