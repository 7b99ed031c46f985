"""Decoding chosen frames of a video file, and no more than it takes to reach them."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from reelkeep.core.arrays import Ints, Pixels
from reelkeep.core.errors import VideoError
from reelkeep.video.container import open_video, packets
from reelkeep.video.display import Display
from reelkeep.video.index import FrameIndex

Numbered = Iterator[tuple[int, av.VideoFrame]]

# A seek has a cost of its own, so it must save at least this many frames.
SEEK_SAVES_FRAMES = 48


class Decoded(NamedTuple):
    """`reached` is the last frame decoded; `lag` is the most that a picture fell short by."""

    pictures: list[Pixels]
    reached: int
    lag: int


class _LostError(Exception):
    """A seek failed, or landed past the frame that it was for."""


def decode_frames(path: Path, index: FrameIndex, numbers: Ints) -> Decoded:
    """The frames with these ascending numbers.

    Where a frame does not decode, the one before it stays on screen, as in a player.
    """
    try:
        return _decode(path, index, numbers, seek=not index.by_position)
    except _LostError:
        return _decode(path, index, numbers, seek=False)


def _decode(path: Path, index: FrameIndex, numbers: Ints, seek: bool) -> Decoded:
    with open_video(path) as (container, stream):
        frames = _numbered(container, stream, index)
        current = next(frames, None)
        if current is None:
            raise VideoError(path, "none of its frames can be decoded")
        display = Display.of(stream, current[1])
        ahead = None
        pictures, lag = [], 0
        for number in numbers.tolist():
            key = _keyframe_before(index, number)
            if seek and key - (ahead or current)[0] >= SEEK_SAVES_FRAMES:
                frames = _seek(container, stream, index, key)
                current, ahead = next(frames, None), None
                if current is None or current[0] > number:
                    raise _LostError
            while current[0] < number:
                ahead = ahead or next(frames, None)
                if ahead is None or ahead[0] > number:
                    break
                current, ahead = ahead, None
            pictures.append(display.show(current[1]))
            lag = max(lag, number - current[0])
        return Decoded(pictures, (ahead or current)[0], lag)


def _keyframe_before(index: FrameIndex, number: int) -> int:
    earlier = int(np.searchsorted(index.keyframes, index.stamps[number], side="right"))
    return index.number(int(index.keyframes[earlier - 1])) if earlier else 0


def _seek(
    container: InputContainer, stream: av.VideoStream, index: FrameIndex, key: int
) -> Numbered:
    # Some containers seek by decoding time, which runs a little ahead, or to any packet near the
    # time. Aiming a few frames early lands at or before the keyframe, which is then waited for.
    exact = container.format.name.startswith(("mov", "matroska", "avi"))
    try:
        container.seek(int(index.stamps[key if exact else max(key - 16, 0)]), stream=stream)
    except av.FFmpegError:
        raise _LostError from None
    return _numbered(container, stream, index, from_keyframe=True)


def _numbered(
    container: InputContainer,
    stream: av.VideoStream,
    index: FrameIndex,
    from_keyframe: bool = False,
) -> Numbered:
    """Decoded frames in display order, each with its number in the index."""
    fed, delay, number = -1, None, -1
    for packet in chain(packets(container, stream), [None]):  # None drains the decoder.
        if packet is not None:
            from_keyframe &= not packet.is_keyframe
            if from_keyframe:
                continue
            fed += not packet.is_discard
        try:
            decoded = stream.codec_context.decode(packet)
        except av.FFmpegError:
            continue
        for frame in decoded:
            if index.by_position or frame.pts is None:
                # The decoder answers a fixed number of packets late, and not at all to a packet
                # that only repeats a frame.
                delay = fed if delay is None else delay
                number = max(number + 1, fed - delay)
            else:
                number = index.number(frame.pts)
            if number >= 0:
                yield number, frame
